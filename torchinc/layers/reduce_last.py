"""Pooling by last row."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_last.v1")
def reduce_last() -> Model[InT, OutT]:
    """Each sequence's last row: Ragged -> (seqs, width)."""
    return Model("reduce_last", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, lasts = model.ops.reduce_last(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_last, lasts)
