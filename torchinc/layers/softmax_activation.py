"""Softmax as a layer."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Floats2d

InT = Floats2d
OutT = Floats2d


@registry.layers("softmax_activation.v1")
def softmax_activation() -> Model[InT, OutT]:
    """Softmax over the last axis. Unlike the Softmax layer's, its gradient is the full one."""
    return Model("softmax_activation", forward)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    Y = model.ops.softmax(X)
    return Y, lambda dY: model.ops.backprop_softmax(Y, dY)
