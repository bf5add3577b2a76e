"""Dense layers whose activation is a line between two bounds."""

from collections.abc import Callable

from ..config import registry
from ..initializers import glorot_uniform_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from ._dense import activation, with_norm_and_dropout
from .linear import affine, dense, init

__all__ = ["ClippedLinear", "HardSigmoid", "HardTanh", "ReluK", "forward", "init"]

_LINE = ("slope", "offset", "min_val", "max_val")
_CLIP = activation("clipped_linear", kernels.clipped_linear, kernels.backprop_clipped_linear)


@registry.layers("ClippedLinear.v1")
def ClippedLinear(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
    slope: float = 1.0,
    offset: float = 0.0,
    min_val: float = 0.0,
    max_val: float = 1.0,
) -> Model[Floats2d, Floats2d]:
    """An affine map, then `clip(x * slope + offset)`: (batch, nI) -> (batch, nO)."""
    attrs = dict(zip(_LINE, (slope, offset, min_val, max_val)))
    init_W = init_W or glorot_uniform_init
    layer = dense("clipped_linear", forward, nO, nI, init_W, init_b, attrs=attrs)
    return with_norm_and_dropout(layer, normalize, dropout)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    slope, offset, low, high = map(g.number, _LINE)
    return g.apply(_CLIP, affine(g, X), slope=slope, offset=offset, low=low, high=high)


@registry.layers("HardSigmoid.v1")
def HardSigmoid(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """ClippedLinear with `0.2 x + 0.5`, between 0 and 1."""
    return ClippedLinear(**locals(), slope=0.2, offset=0.5)


@registry.layers("HardTanh.v1")
def HardTanh(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """ClippedLinear between -1 and 1."""
    return ClippedLinear(**locals(), min_val=-1.0)


@registry.layers("ReluK.v1")
def ReluK(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
    k: float = 6.0,
) -> Model[Floats2d, Floats2d]:
    """ClippedLinear between 0 and k."""
    return ClippedLinear(
        nO, nI, init_W=init_W, init_b=init_b, dropout=dropout, normalize=normalize, max_val=k
    )
