"""Softmax as a layer."""

from collections.abc import Callable

from .._graph import Batch, Builder, lowering
from .._graph.operations import activation
from ..config import registry
from ..kernels.softmax import backprop_softmax, softmax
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


_SOFTMAX = activation(
    "softmax", softmax, lambda dY, Y, **options: backprop_softmax(Y, dY, **options), keep="Y"
)


@lowering(forward, "softmax", "backprop_softmax")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(_SOFTMAX, graph.floats(X), axis=-1, temperature=1.0)
