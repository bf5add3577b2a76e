"""Showing a layer in Nsight and torch.profiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..model import Model
from ..model._observers import ModelT, Observer
from ..model._ranges import close_range, is_anyone_listening, open_range


def with_nvtx_range(
    layer: ModelT, name: str | None = None, *, forward_color: int = -1, backprop_color: int = -1
) -> ModelT:
    """Have the layer itself mark its passes as ranges, "<name> forward" and "<name> backprop"."""
    label = layer.name if name is None else name
    ranged = _Ranged(layer._func, label, forward_color, backprop_color)
    layer.replace_callbacks(ranged, init=layer.init)
    return layer


class _Ranged(Observer):
    needs_each_call = staticmethod(is_anyone_listening)

    def __init__(self, inner: Callable, label: str, forward_color: int, backprop_color: int):
        super().__init__(inner)
        self.forward_range = f"{label} forward", forward_color
        self.backprop_range = f"{label} backprop", backprop_color

    def __call__(self, model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
        opened = open_range(*self.forward_range)
        try:
            Y, backprop = self.__wrapped__(model, X, is_train=is_train)
        finally:
            close_range(opened)
        return Y, partial(self._backprop, backprop)

    def _backprop(self, backprop: Callable, *args: Any, **kwargs: Any) -> Any:
        opened = open_range(*self.backprop_range)
        try:
            return backprop(*args, **kwargs)
        finally:
            close_range(opened)
