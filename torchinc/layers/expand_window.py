"""Each vector joined with its neighbours."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged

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
