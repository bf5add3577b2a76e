"""The logistic function as a layer."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import FloatsXdT


@registry.layers("sigmoid_activation.v1")
def sigmoid_activation() -> Model[FloatsXdT, FloatsXdT]:
    return Model("sigmoid_activation", forward)


def forward(model: Model, X: FloatsXdT, is_train: bool) -> tuple[FloatsXdT, Callable]:
    Y = model.ops.sigmoid(X)
    return Y, lambda dY: model.ops.backprop_sigmoid(dY, Y)
