"""Layers side by side, with their outputs added."""

from functools import partial, reduce
from typing import Any

import torch

from .._graph import Batch, Operation, Recorded, Tracer, Value
from ..config import registry
from ..model import InT, Model, OutT
from ._batches import add_batches
from ._definition import Builder, definition
from ._dims import branch_dims, infer_dims, inherit_dims
from ._forms import on_matrices


@registry.layers("add.v1")
def add(layer1: Model[InT, OutT], layer2: Model[InT, OutT], *layers: Model) -> Model[InT, OutT]:
    """`add(f, g)(x)` is `f(x) + g(x)`. If the first layer is an `add`, the rest join it."""
    if layer1.name == "add":
        layer1.layers.extend((layer2, *layers))
        return layer1
    children = (layer1, layer2, *layers)
    return Model("add", forward, init=init, dims=branch_dims(children), layers=children)


@definition
def forward(g: Builder, X: Any) -> Any:
    return g.combine(SUM, g.each_child(X)) if g.children else X


def _record(ops: Any, total: Any, *others: Any) -> Recorded:
    count = 1 + len(others)
    for other in others:
        total = add_batches(ops, total, other)
    return total, lambda dY: (dY,) * count


def _trace(g: Tracer, Ys: tuple[Batch, ...]) -> Batch:
    def total(*matrices: Value) -> Value:
        g.require(len({Y.shape for Y in matrices}) == 1, "its branches' widths differ")
        return reduce(partial(g.add_rows, SUM), matrices)

    return on_matrices(g, Ys, total)


SUM = Operation("add", torch.add, _record, trace=_trace, is_rowwise=True)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    for node in model, *model.layers:
        infer_dims(node, X, Y)
    for layer in model.layers:
        layer.initialize(X=X, Y=Y)
    inherit_dims(model, model.layers[0], "nO")
