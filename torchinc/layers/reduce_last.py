"""Pooling by last row."""

from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition
from ._pooling import pooling

InT = Ragged
OutT = Floats2d
_POOLING = pooling(
    "reduce_last",
    segments.reduce_last,
    segments.backprop_reduce_last,
    takes_empty=False,
    picks_rows=True,
)


@registry.layers("reduce_last.v1")
def reduce_last() -> Model[InT, OutT]:
    """Each sequence's last row: Ragged -> (seqs, width)."""
    return Model("reduce_last", forward)


@definition
def forward(g: Builder, Xr: Ragged) -> Floats2d:
    return g.apply(_POOLING, *g.unpack(Xr))
