"""Running a layer for lists on lists of lists."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from ..config import registry
from ..model import Model
from ._dims import initialize_child

ItemT = TypeVar("ItemT")
InItemT = TypeVar("InItemT")
OutItemT = TypeVar("OutItemT")
FlatT = list[ItemT]
NestedT = list[list[ItemT]]


@registry.layers("with_flatten.v2")
def with_flatten_v2(
    layer: Model[FlatT[InItemT], FlatT[OutItemT]],
) -> Model[NestedT[InItemT], NestedT[OutItemT]]:
    """Give the layer all the items in one list, and cut its output up to match."""
    return Model(f"with_flatten({layer.name})", forward, init=init, layers=[layer])


def joined(nested: Sequence[Sequence[Any]]) -> list[Any]:
    return [item for group in nested for item in group]


def cutter(nested: Sequence[Sequence[Any]]) -> Callable[[Any], list[Any]]:
    """A function that cuts a flat sequence into pieces as long as these."""
    bounds = list(pairwise(accumulate(map(len, nested), initial=0)))
    return lambda flat: [flat[start:end] for start, end in bounds]


def forward(
    model: Model, Xnest: list[list[Any]], is_train: bool
) -> tuple[list[list[Any]], Callable]:
    Y, backprop = model.layers[0](joined(Xnest), is_train)
    cut = cutter(Xnest)
    return cut(Y), lambda dYnest: cut(backprop(joined(dYnest)))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, joined)
