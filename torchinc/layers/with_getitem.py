"""Running a layer on one item of a tuple."""

from typing import Any

from ..config import registry
from ..model import Model
from ._definition import Builder, definition
from ._dims import initialize_child

InT = tuple[Any, ...]
OutT = InT


@registry.layers("with_getitem.v1")
def with_getitem(idx: int, layer: Model) -> Model[InT, OutT]:
    """Replace item `idx` by the layer's output for it, and pass the other items through."""
    name = f"with_getitem({layer.name})"
    return Model(name, forward, init=init, attrs={"idx": idx}, layers=[layer])


@definition
def forward(g: Builder, items: tuple[Any, ...]) -> tuple[Any, ...]:
    return g.child_on_items(0, items, [g.count("idx", least=None)])


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, lambda items: items[model.attrs["idx"]])
