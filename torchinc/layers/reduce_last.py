"""Pooling by last row."""

from collections.abc import Callable

from .._graph.operations import record_gather
from ..config import registry
from ..kernels.segments import lasts
from ..kernels.tables import gather
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import lower_pooling, pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_last.v1")
def reduce_last() -> Model[InT, OutT]:
    """Each sequence's last row: Ragged -> (seqs, width)."""
    return Model("reduce_last", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, lasts = model.ops.reduce_last(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_last, lasts)


lower_pooling(
    forward,
    "reduce_last",
    lambda X, lengths: gather(X, lasts(lengths)),
    lambda X, lengths: record_gather(X, lasts(lengths)),
)
