"""A list of arrays as one array."""

from collections.abc import Callable

from ..config import registry
from ..model import Model
from ..types import Array2d


@registry.layers("list2array.v1")
def list2array() -> Model[list[Array2d], Array2d]:
    return Model("list2array", forward)


def forward(model: Model, Xs: list[Array2d], is_train: bool) -> tuple[Array2d, Callable]:
    lengths = list(map(len, Xs))
    return model.ops.flatten(Xs), lambda dY: model.ops.unflatten(dY, lengths)
