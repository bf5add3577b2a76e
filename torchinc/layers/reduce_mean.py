"""Pooling by mean."""

from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition
from ._pooling import pooling

InT = Ragged
OutT = Floats2d
_POOLING = pooling(
    "reduce_mean", segments.reduce_mean, segments.backprop_reduce_mean, takes_empty=True
)


@registry.layers("reduce_mean.v1")
def reduce_mean() -> Model[InT, OutT]:
    """Each sequence's mean: Ragged -> (seqs, width)."""
    return Model("reduce_mean", forward)


@definition
def forward(g: Builder, Xr: Ragged) -> Floats2d:
    return g.apply(_POOLING, *g.unpack(Xr))
