"""Pooling by maximum."""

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


@registry.layers("reduce_max.v1")
def reduce_max() -> Model[InT, OutT]:
    """Each sequence's maximum: Ragged -> (seqs, width)."""
    return Model("reduce_max", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, which = model.ops.reduce_max(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_max, which, Xr.lengths)


def _record(X: Tensor, lengths: Tensor) -> Recorded:
    rows, (Y, which) = X.shape[0], segments.reduce_max(X, lengths)
    return Y, lambda dY: (segments.backprop_reduce_max(dY, which, lengths, rows),)


lower_pooling(forward, "reduce_max", lambda X, lengths: segments.reduce_max(X, lengths)[0], _record)
