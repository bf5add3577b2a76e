"""Pickles made under the hook, in a process that was started without it.

Their layers were built by code whose `import thinc` gave torchinc, and need that code to get it
again. So such a pickle turns the hook on before it names anything that could import thinc.

Pickles name `rebuild` and `turn_on_hook`, so they have to stay here.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from . import hook


def turn_on_hook() -> None:
    """If it is too late, `check_forward` decides: many models work beside stock thinc."""
    if "thinc" not in sys.modules and not hook.is_active():
        hook.install()


class _TurnOnHook:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return turn_on_hook, ()


_TURN_ON_HOOK = _TurnOnHook()


def rebuild(_: None, make: Callable, arguments: tuple[Any, ...]) -> Any:
    return make(*arguments)


def with_hook_first(reduced: Any) -> Any:
    """A result of `__reduce_ex__` that gives the same object. Arguments are unpickled in order."""
    if isinstance(reduced, str) or not hook.is_active():
        return reduced
    make, arguments, *rest = reduced
    return rebuild, (_TURN_ON_HOOK, make, arguments), *rest


def check_forward(forward: Callable, name: str, *, was_under_hook: bool) -> None:
    """Refuse a layer whose code had torchinc for `thinc`, and has stock thinc now."""
    if not hook.stock_module("thinc"):
        return
    while isinstance(forward, partial):
        forward = forward.func
    module = getattr(forward, "__module__", None) or ""
    # Older pickles don't say how they were made, but only the hook has spaCy build our layers.
    if module.startswith("spacy.") or (was_under_hook and _uses_stock_thinc(forward)):
        raise pickle.UnpicklingError(
            f"The layer '{name}' was pickled with torchinc in thinc's place, but this process has "
            f"imported stock thinc for {module}. Start it with TORCHINC=1 in its environment."
        )


def _uses_stock_thinc(forward: Callable) -> bool:
    function = forward if hasattr(forward, "__globals__") else type(forward).__call__
    for value in list(getattr(function, "__globals__", {}).values()):
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if isinstance(home, str) and home.partition(".")[0] == "thinc":
            return True
    return False
