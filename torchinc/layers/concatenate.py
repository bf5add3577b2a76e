"""Layers side by side, with their outputs joined."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from .._arrays.bridge import Array
from .._arrays.jax_arrays import picked
from .._graph import Batch, Builder, Value, lowering
from .._graph.operations import JOIN
from ..config import registry
from ..model import InT, Model, OutT
from ..types import Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import map_arrays, sum_gradients
from ._dims import branch_dims, infer_dims
from ._packing import combined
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


def forward(model: Model[InT, OutT], X: InT, is_train: bool) -> tuple[OutT, Callable]:
    ops, given = model.ops, shallow_copy(X)
    Ys, callbacks = zip(*(layer(X, is_train=is_train) for layer in model.layers))
    axis = 2 if isinstance(Ys[0], Padded) else 1
    bounds = list(pairwise(accumulate((_width(Y, axis) for Y in Ys), initial=0)))

    def join(*arrays: Array) -> Array:
        return ops.xp.concatenate(list(map(ops.asarray, arrays)), axis=axis)

    def columns(dY: Any, start: int, end: int) -> Any:
        index = (*[slice(None)] * axis, slice(start, end))
        # Always a copy, since some layers write to the gradient that they are given.
        return map_arrays(lambda array: picked(ops.asarray(array), index).copy(), dY)

    def backprop(dY: Any) -> Any:
        return sum_gradients(
            ops, given, [bp(columns(dY, *span)) for bp, span in zip(callbacks, bounds)]
        )

    return map_arrays(join, *Ys), backprop


def _width(Y: Any, axis: int) -> int:
    if isinstance(Y, list | tuple):
        return _width(Y[0], axis) if Y else 0
    return (Y.data if isinstance(Y, Ragged | Padded) else Y).shape[axis]


@lowering(forward)
def lower_side_by_side(graph: Builder, X: Batch) -> Batch:
    def join(*Ys: Value) -> Value:
        return graph.apply(JOIN, *Ys, width=sum(Y.width for Y in Ys))

    graph.require(graph.children, "it has no children")
    return combined(graph, [graph.child(position, X) for position in graph.children], join)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    for node in model, *model.layers:
        infer_dims(node, X, None)
    for layer in model.layers:
        layer.initialize(X=X, Y=Y)
    if all(layer.has_dim("nO") for layer in model.layers):
        model.set_dim("nO", sum(layer.get_dim("nO") for layer in model.layers))
