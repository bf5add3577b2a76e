"""A layer applied to each item of a list."""

from collections.abc import Callable
from typing import Any

from .._graph import Batch, Tracer, traced_as
from ..model import InT, Model, OutT
from ._batches import paired
from ._dims import initialize_child


def map_list(layer: Model[InT, OutT]) -> Model[list[InT], list[OutT]]:
    return Model("map_list", forward, init=init, layers=[layer])


def forward(model: Model, Xs: list[InT], is_train: bool) -> tuple[list[OutT], Callable]:
    results = [model.layers[0](X, is_train) for X in Xs]
    callbacks = [callback for _, callback in results]

    def backprop(dYs: list[OutT]) -> list[InT]:
        return [callback(dY) for callback, dY in paired(callbacks, dYs)]

    return [Y for Y, _ in results], backprop


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    data = g.sequences(X, "list").data
    return X.with_data(g.rowwise_child(0, data))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, lambda items: items[0] if len(items) else None)
