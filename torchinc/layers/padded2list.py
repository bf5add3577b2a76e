"""A Padded as a list of arrays."""

from collections.abc import Callable
from typing import TypeVar

from ..config import registry
from ..model import Model
from ..types import List2d, Padded
from ._batches import pad_like

InT = Padded
OutT = TypeVar("OutT", bound=List2d)


@registry.layers("padded2list.v1")
def padded2list() -> Model[InT, OutT]:
    return Model("padded2list", forward)


def forward(model: Model, Xp: Padded, is_train: bool) -> tuple[List2d, Callable]:
    return model.ops.padded2list(Xp), lambda dYs: pad_like(model.ops, dYs, Xp)
