"""Each vector joined with its neighbours."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

from .._graph import Batch, Builder, Operation, Sequences, lowering
from .._graph.operations import WINDOW, Recorded
from ..config import registry
from ..kernels.windows import backprop_seq2col, seq2col
from ..model import Model
from ..types import Floats2d, Ragged
from ._packing import with_lengths_on_device

InT = TypeVar("InT", Floats2d, Ragged)


@registry.layers("expand_window.v1")
def expand_window(window_size: int = 1) -> Model[InT, InT]:
    """(rows, width) -> (rows, (2 * window_size + 1) * width). Ragged sequences are kept apart."""
    return Model("expand_window", forward, attrs={"window_size": window_size})


def forward(model: Model, X: InT, is_train: bool) -> tuple[InT, Callable]:
    ops, size = model.ops, model.attrs["window_size"]
    if not isinstance(X, Ragged):
        return ops.seq2col(X, size), lambda dY: ops.backprop_seq2col(dY, size)
    lengths = X.lengths

    def apply(op: Callable, batch: Ragged) -> Any:
        return Ragged(op(batch.data, size, lengths=lengths), lengths)

    return apply(ops.seq2col, X), lambda dY: apply(ops.backprop_seq2col, dY)


def _record_within(X: Tensor, lengths: Tensor, window: int) -> Recorded:
    return seq2col(X, window, lengths), lambda dY: (backprop_seq2col(dY, window, lengths),)


_WINDOW_WITHIN_SEQUENCES = Operation(
    "window_within_sequences",
    with_lengths_on_device(seq2col),
    with_lengths_on_device(_record_within),
)


@lowering(forward, "seq2col", "backprop_seq2col")
def _lower(graph: Builder, X: Batch) -> Batch:
    window = graph.count("window_size")
    data = graph.floats(graph.sequences(X, "ragged").data if isinstance(X, Sequences) else X)
    options: Any = {"window": window, "width": data.width * (2 * window + 1)}
    if isinstance(X, Sequences):
        return X.with_data(graph.apply(_WINDOW_WITHIN_SEQUENCES, data, X.lengths, **options))
    return graph.apply(WINDOW, data, **options)
