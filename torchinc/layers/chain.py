"""Layers one after another."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .._graph import Batch, Tracer, leading_block, play_back, traced_as
from ..config import registry
from ..model import Model
from ..types._nested import get_width
from ._dims import inherit_dims, output_sample

InT = TypeVar("InT")
MidT = TypeVar("MidT")
OutT = TypeVar("OutT")


@registry.layers("chain.v1")
def chain_no_types(*layer: Model) -> Model:
    """`chain`, with the one starred argument that a config can fill."""
    return chain(*layer)


def chain(layer1: Model[InT, MidT], layer2: Model[MidT, Any], *layers: Model) -> Model[InT, Any]:
    """Feed each layer's output to the next: `chain(f, g)(x)` is `g(f(x))`."""
    children: tuple[Model, ...] = (layer1, layer2, *layers)
    dims = {"nO": children[-1].maybe_get_dim("nO")}
    if "nI" in layer1.dim_names:
        dims["nI"] = layer1.maybe_get_dim("nI")
    name = ">>".join(child.name for child in children)
    return Model(name, forward, init=init, dims=dims, layers=children)


def forward(model: Model[Any, OutT], X: Any, is_train: bool) -> tuple[OutT, Callable]:
    position, callbacks, layers = 0, [], model.layers
    while position < len(layers):
        count, layer = leading_block(model, position, X, is_train)
        X, callback = layer(X, is_train=is_train)
        callbacks.append(callback)
        position += count
    return X, callbacks[0] if len(callbacks) == 1 else partial(play_back, callbacks)


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    for position in g.children:
        X = g.child(position, X)
    return X


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    first, last = model.layers[0], model.layers[-1]
    if X is None and Y is None:
        # thinc initializes the children twice in this case. Seeded weights depend on it.
        for layer in model.layers:
            layer.initialize()
        inherit_dims(model, last, "nO")
    for layer in model.layers:
        layer.initialize(X=X, Y=output_sample(layer, Y))
        X = None if X is None else layer.predict(X)
    inherit_dims(model, first, "nI")
    if model.has_dim("nO") is None:
        try:
            model.set_dim("nO", get_width(X))
        except ValueError:
            inherit_dims(model, last, "nO")
