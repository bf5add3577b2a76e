"""Showing a layer in Nsight and torch.profiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._ranges import use_nvtx_range
from ..model import Model
from ._instrument import ModelT, instrument, within


def with_nvtx_range(
    layer: ModelT, name: str | None = None, *, forward_color: int = -1, backprop_color: int = -1
) -> ModelT:
    """Have the layer itself mark its passes as ranges, "<name> forward" and "<name> backprop"."""
    label = layer.name if name is None else name
    return instrument(layer, partial(_forward, label, forward_color, backprop_color))


def _forward(
    label: str,
    forward_color: int,
    backprop_color: int,
    inner: Callable,
    model: Model,
    X: Any,
    is_train: bool,
) -> tuple[Any, Callable]:
    on_forward = partial(use_nvtx_range, f"{label} forward", forward_color)
    on_backprop = partial(use_nvtx_range, f"{label} backprop", backprop_color)
    return within(on_forward, on_backprop, inner, model, X, is_train)
