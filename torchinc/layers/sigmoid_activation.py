"""The logistic function as a layer."""

from collections.abc import Callable

from .._graph import Batch, Builder, lowering
from .._graph.operations import activation
from ..config import registry
from ..kernels import activations as kernels
from ..model import Model
from ..types import FloatsXdT


@registry.layers("sigmoid_activation.v1")
def sigmoid_activation() -> Model[FloatsXdT, FloatsXdT]:
    return Model("sigmoid_activation", forward)


def forward(model: Model, X: FloatsXdT, is_train: bool) -> tuple[FloatsXdT, Callable]:
    Y = model.ops.sigmoid(X)
    return Y, lambda dY: model.ops.backprop_sigmoid(dY, Y)


SIGMOID = activation("sigmoid", kernels.sigmoid, kernels.backprop_sigmoid, keep="Y")


@lowering(forward, "sigmoid", "backprop_sigmoid")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(SIGMOID, graph.floats(X))
