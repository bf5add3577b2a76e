"""Pooling by sum."""

from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition
from ._pooling import pooling

InT = Ragged
OutT = Floats2d
_POOLING = pooling(
    "reduce_sum", segments.reduce_sum, segments.backprop_reduce_sum, takes_empty=True
)


@registry.layers("reduce_sum.v1")
def reduce_sum() -> Model[InT, OutT]:
    """Each sequence's sum: Ragged -> (seqs, width)."""
    return Model("reduce_sum", forward)


@definition
def forward(g: Builder, Xr: Ragged) -> Floats2d:
    return g.apply(_POOLING, *g.unpack(Xr))
