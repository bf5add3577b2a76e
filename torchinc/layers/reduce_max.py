"""Pooling by maximum."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_max.v1")
def reduce_max() -> Model[InT, OutT]:
    """Each sequence's maximum: Ragged -> (seqs, width)."""
    return Model("reduce_max", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, which = model.ops.reduce_max(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_max, which, Xr.lengths)
