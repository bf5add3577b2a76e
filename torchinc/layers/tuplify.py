"""Layers side by side, with their outputs in a tuple."""

from collections.abc import Callable
from typing import Any

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import InT, Model
from ..types._nested import shallow_copy
from ._batches import sum_gradients
from ._dims import inherit_dims

OutT = tuple[Any, ...]


@registry.layers("tuplify.v1")
def tuplify(layer1: Model[InT, Any], layer2: Model[InT, Any], *layers: Model) -> Model[InT, OutT]:
    """`tuplify(f, g)(x)` is `(f(x), g(x))`."""
    children = (layer1, layer2, *layers)
    name = f"tuple({', '.join(child.name for child in children)})"
    return Model(name, tuplify_forward, init=init, dims={"nI": None}, layers=children)


def tuplify_forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    Ys, callbacks = zip(*(layer(X, is_train) for layer in model.layers))
    given = shallow_copy(X)

    def backprop(dYs: tuple) -> Any:
        return sum_gradients(model.ops, given, [bp(dY) for bp, dY in zip(callbacks, dYs)])

    return Ys, backprop


@lowering(tuplify_forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    graph.require(graph.children, "it has no children")
    return tuple(graph.child(position, X) for position in graph.children)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    # Without samples thinc initializes the children twice. Seeded weights depend on it.
    for _ in range(2 if X is None and Y is None else 1):
        for position, layer in enumerate(model.layers):
            wants_sample = Y is not None and layer.has_dim("nO") is None
            layer.initialize(X=X, Y=Y[position] if wants_sample else None)
    inherit_dims(model, model.layers[0], "nI")
