"""Pooling by sum."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_sum.v1")
def reduce_sum() -> Model[InT, OutT]:
    """Each sequence's sum: Ragged -> (seqs, width)."""
    return Model("reduce_sum", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y = model.ops.reduce_sum(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_sum, Xr.lengths)
