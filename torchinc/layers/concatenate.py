"""Layers side by side, with their outputs joined."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Operation, Recorded, Tracer, Value
from ..backends._boundary import boundary
from ..config import registry
from ..model import InT, Model, OutT
from ..types import Padded, Ragged
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import map_arrays
from ._definition import Builder, definition
from ._dims import branch_dims, infer_dims
from ._forms import on_matrices
from .noop import noop


@registry.layers("concatenate.v1")
def concatenate(*layers: Model) -> Model:
    """`concatenate(f, g)(x)` is `hstack((f(x), g(x)))`, for arrays, lists, Ragged or Padded.

    If the first layer is a `concatenate`, the rest join it.
    """
    if len(layers) < 2:
        return layers[0] if layers else noop()
    first, *others = layers
    if first._func is forward:
        first.layers.extend(others)
        return first
    name = "|".join(layer.name for layer in layers)
    return Model(name, forward, init=init, dims=branch_dims(layers), layers=layers)


@definition
def forward(g: Builder, X: InT) -> OutT:  # type: ignore[type-var]
    return g.combine(JOIN, g.each_child(X))


def _join(*Xs: Tensor) -> Tensor:
    return torch.cat(Xs, 1)


def _record(_: Any, *Xs: Tensor) -> Recorded:
    widths = [X.shape[1] for X in Xs]
    return _join(*Xs), lambda dY: dY.split_with_sizes(widths, 1)


def _record_batches(ops: Any, *Ys: Any) -> Recorded:
    axis = 2 if isinstance(Ys[0], Padded) else 1
    bounds = list(pairwise(accumulate((_width(Y, axis) for Y in Ys), initial=0)))

    def join(*arrays: Array) -> Array:
        return ops.xp.concatenate(list(map(ops.asarray, arrays)), axis=axis)

    def columns(dY: Any, start: int, end: int) -> Any:
        take, index = boundary(ops).take, (*[slice(None)] * axis, slice(start, end))
        # Always a copy, since some layers write to the gradient that they are given.
        return map_arrays(lambda array: take(ops.asarray(array), index).copy(), dY)

    return map_arrays(join, *Ys), lambda dY: tuple([columns(dY, *span) for span in bounds])


def _width(Y: Any, axis: int) -> int:
    if isinstance(Y, list | tuple):
        return _width(Y[0], axis) if Y else 0
    return (Y.data if isinstance(Y, Ragged | Padded) else Y).shape[axis]


def _trace(g: Tracer, Ys: tuple[Batch, ...]) -> Batch:
    def join(*matrices: Value) -> Value:
        return g.add_rows(JOIN, *matrices, width=sum(Y.width for Y in matrices))

    return on_matrices(g, Ys, join)


JOIN = Operation("join", _join, _record, on_arrays=_record_batches, trace=_trace, is_rowwise=True)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    for node in model, *model.layers:
        infer_dims(node, X, None)
    for layer in model.layers:
        layer.initialize(X=X, Y=Y)
    if all(layer.has_dim("nO") for layer in model.layers):
        model.set_dim("nO", sum(layer.get_dim("nO") for layer in model.layers))
