"""A dense layer with GELU."""

from collections.abc import Callable

from ..config import registry
from ..initializers import he_normal_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from ._dense import activation, with_norm_and_dropout
from .linear import affine, dense, init

__all__ = ["Gelu", "forward", "init"]
_GELU = activation("gelu", kernels.gelu, kernels.backprop_gelu)


@registry.layers("Gelu.v1")
def Gelu(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """An affine map, then GELU: (batch, nI) -> (batch, nO)."""
    layer = dense("gelu", forward, nO, nI, init_W or he_normal_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_GELU, affine(g, X))
