"""The logistic function as a layer."""

from ..config import registry
from ..kernels import activations as kernels
from ..model import Model
from ..types import FloatsXdT
from ._definition import Builder, definition
from ._dense import activation

SIGMOID = activation("sigmoid", kernels.sigmoid, kernels.backprop_sigmoid, keep="Y")


@registry.layers("sigmoid_activation.v1")
def sigmoid_activation() -> Model[FloatsXdT, FloatsXdT]:
    return Model("sigmoid_activation", forward)


@definition
def forward(g: Builder, X: FloatsXdT) -> FloatsXdT:
    return g.apply(SIGMOID, X)
