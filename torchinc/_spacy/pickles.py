"""Make unpickling a pipeline or a component turn the hook on, before it imports spaCy."""

import copyreg
import pickle
from collections.abc import Callable
from typing import Any

from .._startup.pickles import with_hook_first
from ..model import Model


def create_pipe(original: Callable, *args: Any, **kwargs: Any) -> Any:
    """Wraps `Language.create_pipe`, to register a user's component class when it is first built."""
    component = original(*args, **kwargs)
    if isinstance(getattr(component, "model", None), Model):
        register_class(type(component))
    return component


def reduce_pipeline(nlp: Any, protocol: int) -> Any:
    return with_hook_first(object.__reduce_ex__(nlp, protocol))


def register_class(cls: type[Any]) -> None:
    """Register a class and its subclasses with copyreg, as a compiled class takes no new method."""
    if cls not in copyreg.dispatch_table:
        copyreg.pickle(cls, _reduce_component)
    for subclass in cls.__subclasses__():
        register_class(subclass)


def _reduce_component(component: Any) -> Any:
    return with_hook_first(component.__reduce_ex__(pickle.DEFAULT_PROTOCOL))
