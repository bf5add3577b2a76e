"""Layers one after another."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .._nested import get_width
from ..config import registry
from ..model import Model
from . import _fusion
from ._dims import inherit_dims, output_sample

InT = TypeVar("InT")
MidT = TypeVar("MidT")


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


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    remaining, callbacks = model.layers, []
    while remaining:
        count, Y = (0, None) if is_train else _fusion.predict(remaining, X)
        callback: Callable
        if count:
            callback = partial(_recompute_and_backprop, remaining[:count], X)
        else:
            Y, callback = remaining[0](X, is_train=is_train)
        callbacks.append(callback)
        X, remaining = Y, remaining[count or 1 :]
    return X, partial(_backprop, callbacks)


def _backprop(callbacks: list[Callable], gradient: Any) -> Any:
    for callback in callbacks[::-1]:
        gradient = callback(gradient)
    return gradient


def _recompute_and_backprop(layers: list[Model], X: Any, dY: Any) -> Any:
    """Fused prediction keeps no activations, so its rarely used callback has to make them again."""
    callbacks = []
    for layer in layers:
        X, callback = layer(X, is_train=False)
        callbacks.append(callback)
    return _backprop(callbacks, dY)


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
