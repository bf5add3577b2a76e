"""A list of arrays as a Padded."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import List2d, Padded


@registry.layers("list2padded.v1")
def list2padded() -> Model[List2d, Padded]:
    return Model("list2padded", forward)


def forward(model: Model, Xs: List2d, is_train: bool) -> tuple[Padded, Callable]:
    return model.ops.list2padded(Xs), model.ops.padded2list
