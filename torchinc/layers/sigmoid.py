"""A dense layer with an independent probability for each output."""

from collections.abc import Callable

from ..config import registry
from ..initializers import zero_init
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from .linear import affine, dense
from .sigmoid_activation import SIGMOID
from .softmax import init

InT = Floats2d
OutT = Floats2d


@registry.layers("Sigmoid.v1")
def Sigmoid(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
) -> Model[InT, OutT]:
    """An affine map, then the logistic function: (batch, nI) -> (batch, nO)."""
    return dense("sigmoid", forward, nO, nI, init_W or zero_init, init_b, init=init)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(SIGMOID, affine(g, X))
