"""Running a layer from lists to arrays on lists of lists."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..config import registry
from ..model import Model
from ..types import ArrayXd, ListXd
from .with_flatten_v2 import cutter, joined

ItemT = TypeVar("ItemT")
InT = Sequence[Sequence[ItemT]]
OutT = ListXd
InnerInT = Sequence[ItemT]
InnerOutT = TypeVar("InnerOutT", bound=ArrayXd)


@registry.layers("with_flatten.v1")
def with_flatten(layer: Model[InnerInT[ItemT], InnerOutT]) -> Model[InT[ItemT], OutT]:
    """Give the layer all the items in one list, and cut the array that it makes up to match."""
    return Model(f"with_flatten({layer.name})", forward, init=init, layers=[layer])


def forward(
    model: Model, Xnest: Sequence[Sequence[Any]], is_train: bool
) -> tuple[list[InnerOutT], Callable]:
    ops, cut = model.ops, cutter(Xnest)
    Y, backprop = model.layers[0](joined(Xnest), is_train)
    return cut(ops.asarray(Y)), lambda dYs: cut(ops.asarray(backprop(ops.flatten(dYs))))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    inputs, outputs = (
        None if X is None else joined(X),
        None if Y is None else model.ops.flatten([*map(model.ops.asarray, Y)]),
    )
    model.layers[0].initialize(inputs, outputs)
