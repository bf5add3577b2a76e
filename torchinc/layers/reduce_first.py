"""Pooling by first row."""

from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition
from ._pooling import pooling

InT = Ragged
OutT = Floats2d
_POOLING = pooling(
    "reduce_first",
    segments.reduce_first,
    segments.backprop_reduce_first,
    takes_empty=False,
    picks_rows=True,
)


@registry.layers("reduce_first.v1")
def reduce_first() -> Model[InT, OutT]:
    """Each sequence's first row: Ragged -> (seqs, width)."""
    return Model("reduce_first", forward)


@definition
def forward(g: Builder, Xr: Ragged) -> Floats2d:
    return g.apply(_POOLING, *g.unpack(Xr))
