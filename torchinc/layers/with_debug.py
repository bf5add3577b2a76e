"""Watching a layer at work."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..model import Model
from ..model._observers import ModelT, instrument


def do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


def with_debug(
    layer: ModelT,
    name: str | None = None,
    *,
    on_init: Callable[[Model, Any, Any], None] = do_nothing,
    on_forward: Callable[[Model, Any, bool], None] = do_nothing,
    on_backprop: Callable[[Any], None] = do_nothing,
) -> ModelT:
    """Have the layer itself call a hook before each pass, with that pass's arguments."""
    return instrument(layer, partial(_forward, on_forward, on_backprop), partial(_init, on_init))


def _forward(
    on_forward: Callable,
    on_backprop: Callable,
    inner: Callable,
    model: Model,
    X: Any,
    is_train: bool,
) -> tuple[Any, Callable]:
    on_forward(model, X, is_train)
    Y, backprop_inner = inner(model, X, is_train=is_train)

    def backprop(dY: Any) -> Any:
        on_backprop(dY)
        return backprop_inner(dY)

    return Y, backprop


def _init(
    on_init: Callable, inner: Callable | None, model: Model, X: Any = None, Y: Any = None
) -> None:
    on_init(model, X, Y)
    (inner or do_nothing)(model, X=X, Y=Y)
