"""Pooling by first row."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_first.v1")
def reduce_first() -> Model[InT, OutT]:
    """Each sequence's first row: Ragged -> (seqs, width)."""
    return Model("reduce_first", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, bounds = model.ops.reduce_first(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_first, bounds)
