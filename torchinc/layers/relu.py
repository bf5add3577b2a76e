"""A dense layer with ReLU."""

from collections.abc import Callable

from ..config import registry
from ..initializers import glorot_uniform_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from ._dense import activation, with_norm_and_dropout
from .linear import affine, dense, init

__all__ = ["Relu", "forward", "init"]

InT = Floats2d
OutT = Floats2d
_RELU = activation("relu", kernels.relu, kernels.backprop_relu, keep="Y")


@registry.layers("Relu.v1")
def Relu(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[InT, OutT]:
    """An affine map, then ReLU: (batch, nI) -> (batch, nO)."""
    layer = dense("relu", forward, nO, nI, init_W or glorot_uniform_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_RELU, affine(g, X))
