"""Dropout."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._graph import Batch, Builder, Operation, Sequences, Value, lowering
from .._graph.ir import FLOATS
from .._graph.operations import Recorded
from .._plumbing.warning import warn_caller
from ..backends import Ops
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.elementwise import multiply
from ..model import Model
from ..types import ArrayXd, Padded, Ragged
from ._batches import map_arrays
from .noop import unchanged

InT = TypeVar("InT", bound=ArrayXd | Sequence[ArrayXd] | Ragged | Padded)


@registry.layers("Dropout.v1")
def Dropout(rate: float = 0.0) -> Model[InT, InT]:
    """In training, zero each value with probability `rate`, and scale up the rest."""
    if rate is not None and not 0 <= rate <= 1:
        effect = "nothing" if rate < 0 else "everything"
        warn_caller(f"A dropout rate is between 0 and 1. One of {rate} drops {effect}.")
    return Model("dropout", forward, attrs={"dropout_rate": rate, "is_enabled": True})


def forward(model: Model, X: InT, is_train: bool) -> tuple[InT, Callable]:
    ops, rate = model.ops, model.attrs["dropout_rate"]
    if not (is_train and rate and model.attrs["is_enabled"]):
        return X, unchanged
    masks = map_arrays(lambda array: ops.get_dropout_mask(array.shape, rate), X)
    return _masked(model, masks, X), partial(_masked, model, masks)


def _masked(model: Model, masks: Any, batch: Any) -> Any:
    return map_arrays(partial(boundary(model.ops).compute, multiply), batch, masks)


def shared_dropout(model: Model, shape: tuple[int, ...], is_train: bool) -> Callable[[Any], Any]:
    """For a layer with a "dropout_rate" of its own: a function that applies one mask, broadcast."""
    rate = model.attrs.get("dropout_rate")
    if not (is_train and rate):
        return unchanged
    return partial(_masked, model, model.ops.get_dropout_mask(shape, rate))


def _draw(ops: Ops, shape: tuple[int, ...], rate: float) -> Tensor:
    return boundary(ops).tensor(ops.get_dropout_mask(shape, rate))


def _draw_like(X: Tensor, ops: Ops, lengths: Tensor | None = None, *, rate: float) -> Tensor:
    """With lengths, each sequence gets a draw of its own, as each array of a list does."""
    sizes = [X.shape[0]] if lengths is None else lengths.tolist()
    masks = [_draw(ops, (size, *X.shape[1:]), rate) for size in sizes]
    return masks[0] if len(masks) == 1 else torch.cat(masks)


def _torch_dropout(X: Tensor, rate: float, is_shared: bool) -> Tensor:
    mask = X.new_ones(X.shape[-1:] if is_shared else X.shape)
    return X * torch.nn.functional.dropout(mask, min(max(rate, 0), 1))


def _record_masking(X: Tensor, mask: Tensor) -> Recorded:
    return multiply(X, mask), lambda dY: (multiply(dY, mask),)


_DRAW = Operation("dropout_mask", _draw, is_random=True)
_DRAW_LIKE = Operation("dropout_mask", _draw_like, is_random=True)
_EXPORTED = Operation("dropout", _torch_dropout, is_random=True)
_MASK = Operation("mask", multiply, _record_masking, is_rowwise=True)


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    if not (graph.is_train and graph.attr("dropout_rate") and graph.attr("is_enabled")):
        return X
    rate = graph.number("dropout_rate")

    def masked(data: Batch, *lengths: Value) -> Value:
        if graph.is_for_export:
            return graph.apply(_EXPORTED, graph.floats(data), rate=rate, is_shared=False)
        mask = graph.apply(_DRAW_LIKE, graph.floats(data), graph.ops, *lengths, rate=rate)
        return graph.apply(_MASK, data, mask)

    if not isinstance(X, Sequences):
        return masked(X)
    graph.require(graph.is_for_export or X.form != "padded", "its mask would cover the padding too")
    return X.with_data(masked(X.data, X.lengths) if X.form == "list" else masked(X.data))


def lower_shared_dropout(graph: Builder, X: Value) -> Value:
    """`shared_dropout` of one row of a matrix, or of a whole parameter."""
    if not (graph.is_train and graph.attr("dropout_rate", None)):
        return X
    mask, rate = Value(FLOATS, None, X.shape), graph.number("dropout_rate")
    if graph.is_for_export:
        return graph.apply(_EXPORTED, X, rate=rate, is_shared=True)
    graph.add(_DRAW, [graph.ops], mask, shape=X.shape, rate=rate)
    return graph.apply(_MASK, X, mask)
