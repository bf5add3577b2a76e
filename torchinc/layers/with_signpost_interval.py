"""Showing a layer in Apple's Instruments."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import compat
from ..model import Model
from ..model._observers import ModelT, instrument


def with_signpost_interval(layer: ModelT, signposter: Any, name: str | None = None) -> ModelT:
    """Have the layer itself mark its passes as intervals of an `os_signpost.Signposter`."""
    if not compat.has_os_signpost:
        raise ValueError("with_signpost_interval needs the 'os_signpost' package, for macOS.")
    label = layer.name if name is None else name
    forward, backprop, init = (
        partial(signposter.use_interval, f"{label} {step}")
        for step in ("forward", "backprop", "init")
    )
    return instrument(layer, partial(_forward, forward, backprop), partial(_init, init))


def _forward(
    on_forward: Callable[[], Any],
    on_backprop: Callable[[], Any],
    inner: Callable,
    model: Model,
    X: Any,
    is_train: bool,
) -> tuple[Any, Callable]:
    """Run each pass inside a context manager, made by the function for that pass."""
    with on_forward():
        Y, backprop_inner = inner(model, X, is_train=is_train)

    def backprop(dY: Any) -> Any:
        with on_backprop():
            return backprop_inner(dY)

    return Y, backprop


def _init(
    interval: Callable, inner: Callable | None, model: Model, X: Any = None, Y: Any = None
) -> None:
    if inner is not None:
        with interval():
            inner(model, X=X, Y=Y)
