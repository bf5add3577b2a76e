"""Comparing two inputs after one encoder."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import Model, OutT
from ._dims import infer_dims, inherit_dims

LayerT = TypeVar("LayerT")
SimT = TypeVar("SimT")
InT = tuple[LayerT, LayerT]


@registry.layers("siamese.v1")
def siamese(
    layer: Model[LayerT, SimT], similarity: Model[tuple[SimT, SimT], OutT]
) -> Model[InT[LayerT], OutT]:
    """`siamese(f, g)((x1, x2))` is `g((f(x1), f(x2)))`."""
    name = f"siamese({layer.name}, {similarity.name})"
    dims = {"nI": layer.maybe_get_dim("nI"), "nO": similarity.maybe_get_dim("nO")}
    return Model(name, forward, init=init, dims=dims, layers=[layer, similarity])


def forward(model: Model, X1_X2: tuple[Any, Any], is_train: bool) -> tuple[Any, Callable]:
    encoder, similarity = model.layers
    encoded, callbacks = zip(*(encoder(X, is_train) for X in X1_X2))
    Y, backprop = similarity(encoded, is_train)
    return Y, lambda dY: tuple(bp(d) for bp, d in zip(callbacks, backprop(dY)))


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    graph.require(type(X) is tuple, "its input is not a tuple")
    graph.require(len(graph.children) == 2, "it doesn't have two children")
    return graph.child(1, tuple(graph.child(0, item) for item in X))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    encoder, similarity = model.layers
    sample = None if X is None else X[0]
    infer_dims(encoder, sample, None)
    encoder.initialize(X=sample)
    similarity.initialize(X=None if X is None else tuple(map(encoder.predict, X)), Y=Y)
    inherit_dims(model, encoder, "nI")
    inherit_dims(model, similarity, "nO")
