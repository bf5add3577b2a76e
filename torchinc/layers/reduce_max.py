"""Pooling by maximum."""

from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition
from ._pooling import pooling

InT = Ragged
OutT = Floats2d
_POOLING = pooling(
    "reduce_max", segments.reduce_max, segments.backprop_reduce_max, takes_empty=False
)


@registry.layers("reduce_max.v1")
def reduce_max() -> Model[InT, OutT]:
    """Each sequence's maximum: Ragged -> (seqs, width)."""
    return Model("reduce_max", forward)


@definition
def forward(g: Builder, Xr: Ragged) -> Floats2d:
    return g.apply(_POOLING, *g.unpack(Xr))
