"""Showing a layer in Apple's Instruments."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import compat
from ..model import Model
from ._instrument import ModelT, instrument, within


def with_signpost_interval(layer: ModelT, signposter: Any, name: str | None = None) -> ModelT:
    """Have the layer itself mark its passes as intervals of an `os_signpost.Signposter`."""
    if not compat.has_os_signpost:
        raise ValueError("with_signpost_interval needs the 'os_signpost' package, for macOS.")
    label = layer.name if name is None else name
    forward, backprop, init = (
        partial(signposter.use_interval, f"{label} {step}")
        for step in ("forward", "backprop", "init")
    )
    return instrument(layer, partial(within, forward, backprop), partial(_init, init))


def _init(
    interval: Callable, inner: Callable | None, model: Model, X: Any = None, Y: Any = None
) -> None:
    if inner is not None:
        with interval():
            inner(model, X=X, Y=Y)
