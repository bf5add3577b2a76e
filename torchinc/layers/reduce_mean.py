"""Pooling by mean."""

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


@registry.layers("reduce_mean.v1")
def reduce_mean() -> Model[InT, OutT]:
    """Each sequence's mean: Ragged -> (seqs, width)."""
    return Model("reduce_mean", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y = model.ops.reduce_mean(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_mean, Xr.lengths)


def _record(X: Tensor, lengths: Tensor) -> Recorded:
    rows, Y = X.shape[0], segments.reduce_mean(X, lengths)
    return Y, lambda dY: (segments.backprop_reduce_mean(dY, lengths, rows),)


lower_pooling(forward, "reduce_mean", segments.reduce_mean, _record, takes_empty=True)
