"""Pooling by first row."""

from collections.abc import Callable

from .._graph.operations import record_gather
from ..config import registry
from ..kernels.segments import starts
from ..kernels.tables import gather
from ..model import Model
from ..types import Floats2d, Ragged
from ._pooling import lower_pooling, pooled

InT = Ragged
OutT = Floats2d


@registry.layers("reduce_first.v1")
def reduce_first() -> Model[InT, OutT]:
    """Each sequence's first row: Ragged -> (seqs, width)."""
    return Model("reduce_first", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Floats2d, Callable]:
    Y, bounds = model.ops.reduce_first(Xr.data, Xr.lengths)
    return pooled(model, Xr, Y, model.ops.backprop_reduce_first, bounds)


lower_pooling(
    forward,
    "reduce_first",
    lambda X, lengths: gather(X, starts(lengths)),
    lambda X, lengths: record_gather(X, starts(lengths)),
)
