"""Having a pickled pipeline or component turn the hook on, before its class imports spaCy."""

import copyreg
import importlib
import pickle
from functools import cache, wraps
from typing import Any

from .._startup.pickles import with_hook_first
from ..model import Model


@cache
def register() -> None:
    """The import hook calls this as soon as spaCy has been imported. It acts once."""
    spacy = importlib.import_module("spacy")
    create_pipe = spacy.Language.create_pipe

    # The components' base class is compiled, and takes no new method. So each class is registered:
    # spaCy's now, and any other when its factory is used.
    @wraps(create_pipe)
    def create_and_register(*args: Any, **kwargs: Any) -> Any:
        component = create_pipe(*args, **kwargs)
        if isinstance(getattr(component, "model", None), Model):
            _register_class(type(component))
        return component

    spacy.Language.__reduce_ex__ = _reduce_pipeline
    spacy.Language.create_pipe = create_and_register
    _register_class(spacy.pipeline.TrainablePipe)


def _reduce_pipeline(nlp: Any, protocol: int) -> Any:
    return with_hook_first(object.__reduce_ex__(nlp, protocol))


def _register_class(cls: type[Any]) -> None:
    if cls not in copyreg.dispatch_table:
        copyreg.pickle(cls, _reduce_component)
    for subclass in cls.__subclasses__():
        _register_class(subclass)


def _reduce_component(component: Any) -> Any:
    return with_hook_first(component.__reduce_ex__(pickle.DEFAULT_PROTOCOL))
