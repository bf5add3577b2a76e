"""Pooling by sum."""

from collections.abc import Callable

from torch import Tensor

from .._graph.operations import Recorded
from ..config import registry
from ..kernels import segments
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import lower_pooling, pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_sum.v1")
def reduce_sum() -> Model[InT, OutT]:
    """Each sequence's sum: Ragged -> (seqs, width)."""
    return Model("reduce_sum", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y = model.ops.reduce_sum(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_sum, Xr.lengths)


def _record(X: Tensor, lengths: Tensor) -> Recorded:
    rows, Y = X.shape[0], segments.reduce_sum(X, lengths)
    return Y, lambda dY: (segments.backprop_reduce_sum(dY, lengths, rows),)


lower_pooling(forward, "reduce_sum", segments.reduce_sum, _record, takes_empty=True)
