"""Layers side by side, with their outputs in a tuple."""

from typing import Any

from ..config import registry
from ..model import InT, Model
from ._definition import Builder, definition
from ._dims import inherit_dims

OutT = tuple[Any, ...]


@registry.layers("tuplify.v1")
def tuplify(layer1: Model[InT, Any], layer2: Model[InT, Any], *layers: Model) -> Model[InT, OutT]:
    """`tuplify(f, g)(x)` is `(f(x), g(x))`."""
    children = (layer1, layer2, *layers)
    name = f"tuple({', '.join(child.name for child in children)})"
    return Model(name, tuplify_forward, init=init, dims={"nI": None}, layers=children)


@definition
def tuplify_forward(g: Builder, X: Any) -> Any:
    return g.each_child(X)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    # Without samples thinc initializes the children twice. Seeded weights depend on it.
    for _ in range(2 if X is None and Y is None else 1):
        for position, layer in enumerate(model.layers):
            wants_sample = Y is not None and layer.has_dim("nO") is None
            layer.initialize(X=X, Y=Y[position] if wants_sample else None)
    inherit_dims(model, model.layers[0], "nI")
