"""Dropout."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._graph import FLOATS, Batch, Operation, Recorded, Sequences, Tracer, Value
from .._plumbing.warning import warn_caller
from ..backends import Ops
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.elementwise import multiply
from ..model import Model
from ..types import ArrayXd, Padded, Ragged
from ._batches import map_arrays
from ._definition import Builder, definition

InT = TypeVar("InT", bound=ArrayXd | Sequence[ArrayXd] | Ragged | Padded)


@registry.layers("Dropout.v1")
def Dropout(rate: float = 0.0) -> Model[InT, InT]:
    """In training, zero each value with probability `rate`, and scale up the rest."""
    if rate is not None and not 0 <= rate <= 1:
        effect = "nothing" if rate < 0 else "everything"
        warn_caller(f"A dropout rate is between 0 and 1. One of {rate} drops {effect}.")
    return Model("dropout", forward, attrs={"dropout_rate": rate, "is_enabled": True})


@definition
def forward(g: Builder, X: InT) -> InT:
    rate = g.is_train and g.attr("is_enabled") and g.rate("dropout_rate")
    return g.apply(_DROPOUT, X, g.ops, rate) if rate else X


def shared_dropout(g: Builder, X: Any, weights: Any, axis: int = -1) -> Any:
    """For a layer with a "dropout_rate" of its own: one mask for all rows of X.

    The mask is as long as this axis of a parameter.
    """
    rate = g.is_train and g.rate("dropout_rate")
    if not rate:
        return X
    return g.apply(_MASK, X, g.constant(_SHARED_MASK, weights, g.ops, rate, axis=axis))


def _drawn(ops: Ops, shape: tuple[int, ...], rate: float) -> Tensor:
    return boundary(ops).tensor(ops.get_dropout_mask(shape, rate))


def _drawn_by_torch(like: Tensor, shape: tuple[int, ...], rate: float) -> Tensor:
    """For exported modules, which have no `Ops`."""
    return torch.nn.functional.dropout(like.new_ones(shape), min(max(rate, 0), 1))


def _record_masking(ops: Any, X: Any, masks: Any) -> Recorded:
    masked = partial(boundary(ops).compute, multiply)
    return map_arrays(masked, X, masks), lambda dY: (map_arrays(masked, dY, masks),)


def _record_dropout(
    ops: Any, X: Tensor, drawing: Ops, rate: float, lengths: Tensor | None = None
) -> Recorded:
    """With lengths, each sequence gets a draw of its own, as each array of a list does."""
    sizes = [X.shape[0]] if lengths is None else lengths.tolist()
    masks = [_drawn(drawing, (size, X.shape[1]), rate) for size in sizes]
    return _record_masking(ops, X, masks[0] if len(masks) == 1 else torch.cat(masks))


def _dropout_on_arrays(ops: Ops, X: Any, _: Ops, rate: float) -> Recorded:
    return _record_masking(ops, X, map_arrays(lambda x: ops.get_dropout_mask(x.shape, rate), X))


def _trace_dropout(g: Tracer, X: Batch, ops: Value, rate: Value) -> Batch:
    if not isinstance(X, Sequences):
        return g.add_rows(_DROPOUT, g.floats(X), ops, rate)
    g.require(g.is_for_export or X.form != "padded", "its mask would cover the padding too")
    lengths = [X.lengths] if X.form == "list" else []
    return X.with_data(g.add_rows(_DROPOUT, g.floats(X.data), ops, rate, *lengths))


def _trace_shared_mask(g: Tracer, W: Value, ops: Value, rate: Value, axis: int) -> Value:
    return g.add(_SHARED_MASK, [W, ops, rate], Value(FLOATS, None, (W.shape[axis],)), axis=axis)[0]


_DROPOUT = Operation(
    "dropout",
    lambda X, ops, rate, *lengths: X * _drawn_by_torch(X, X.shape, rate),
    _record_dropout,
    on_arrays=_dropout_on_arrays,
    trace=_trace_dropout,
    is_random=True,
)
_SHARED_MASK = Operation(
    "dropout_mask",
    lambda W, ops, rate, axis: _drawn_by_torch(W, (W.shape[axis],), rate),
    fast=lambda W, ops, rate, axis: _drawn(ops, (W.shape[axis],), rate),
    trace=_trace_shared_mask,
    is_random=True,
)
_MASK: Operation = Operation(
    "mask",
    multiply,
    _record_masking,
    trace=lambda g, X, mask: g.add_rows(_MASK, X, mask),
    is_rowwise=True,
)
