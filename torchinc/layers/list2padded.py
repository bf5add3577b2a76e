"""A list of arrays as a Padded."""

from collections.abc import Callable
from typing import TypeVar

from ..config import registry
from ..model import Model
from ..types import List2d, Padded
from ._forms import converts

InT = TypeVar("InT", bound=List2d)
OutT = Padded


@registry.layers("list2padded.v1")
def list2padded() -> Model[InT, OutT]:
    return Model("list2padded", forward)


def forward(model: Model, Xs: InT, is_train: bool) -> tuple[Padded, Callable]:
    return model.ops.list2padded(Xs), model.ops.padded2list


converts(forward, "list", "padded")
