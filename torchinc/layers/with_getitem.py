"""Running a layer on one item of a tuple."""

from collections.abc import Callable
from typing import Any

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import Model
from ._dims import initialize_child

InT = tuple[Any, ...]
OutT = InT


@registry.layers("with_getitem.v1")
def with_getitem(idx: int, layer: Model) -> Model[InT, OutT]:
    """Replace item `idx` by the layer's output for it, and pass the other items through."""
    name = f"with_getitem({layer.name})"
    return Model(name, forward, init=init, attrs={"idx": idx}, layers=[layer])


def forward(
    model: Model, items: tuple[Any, ...], is_train: bool
) -> tuple[tuple[Any, ...], Callable]:
    index = model.attrs["idx"]

    def replaced(group: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
        changed = list(group)
        changed[index] = item
        return tuple(changed)

    Y, backprop = model.layers[0](items[index], is_train)
    return replaced(items, Y), lambda d_items: replaced(d_items, backprop(d_items[index]))


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    graph.require(type(X) is tuple, "its input is not a tuple")
    index, items = graph.count("idx", -len(X)), list(X)
    graph.require(index < len(X), "its input is too short")
    items[index] = graph.child(0, X[index])
    return tuple(items)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, lambda items: items[model.attrs["idx"]])
