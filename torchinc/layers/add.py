"""Layers side by side, with their outputs added."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from .._graph import Batch, Builder, Value, lowering
from .._graph.operations import ADD
from ..config import registry
from ..model import InT, Model, OutT
from ..types._nested import shallow_copy
from ._batches import add_batches, sum_gradients
from ._dims import branch_dims, infer_dims, inherit_dims
from ._packing import combined
from .noop import unchanged


@registry.layers("add.v1")
def add(layer1: Model[InT, OutT], layer2: Model[InT, OutT], *layers: Model) -> Model[InT, OutT]:
    """`add(f, g)(x)` is `f(x) + g(x)`. If the first layer is an `add`, the rest join it."""
    if layer1.name == "add":
        layer1.layers.extend((layer2, *layers))
        return layer1
    children = (layer1, layer2, *layers)
    return Model("add", forward, init=init, dims=branch_dims(children), layers=children)


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    if not model.layers:
        return X, unchanged
    Ys, callbacks = zip(*(layer(X, is_train=is_train) for layer in model.layers))
    total, given = reduce(partial(add_batches, model.ops), Ys), shallow_copy(X)
    return total, lambda dY: sum_gradients(model.ops, given, [bp(dY) for bp in callbacks])


def lower_sum(graph: Builder, Ys: list[Batch]) -> Batch:
    def total(first: Value, *others: Value) -> Value:
        for other in others:
            graph.require(other.shape == first.shape, "its branches' widths differ")
            first = graph.apply(ADD, first, other)
        return first

    return combined(graph, Ys, total)


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    Ys = [graph.child(position, X) for position in graph.children]
    return lower_sum(graph, Ys) if Ys else X


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    for node in model, *model.layers:
        infer_dims(node, X, Y)
    for layer in model.layers:
        layer.initialize(X=X, Y=Y)
    inherit_dims(model, model.layers[0], "nO")
