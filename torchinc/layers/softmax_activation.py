"""Softmax as a layer."""

from typing import Any

from .._arrays.bridge import Array
from .._graph import Operation, Recorded
from ..config import registry
from ..kernels.softmax import backprop_softmax, softmax
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition

InT = Floats2d
OutT = Floats2d


@registry.layers("softmax_activation.v1")
def softmax_activation() -> Model[InT, OutT]:
    """Softmax over the last axis. Unlike the Softmax layer's, its gradient is the full one."""
    return Model("softmax_activation", forward)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_SOFTMAX, X)


def _record(ops: Any, X: Array) -> Recorded:
    Y = ops.softmax(X)
    return Y, lambda dY: (ops.backprop_softmax(Y, dY),)


_KERNELS: Any = {"softmax": softmax, "backprop_softmax": backprop_softmax}
_SOFTMAX = Operation("softmax", softmax, _record, _KERNELS, is_rowwise=True)
