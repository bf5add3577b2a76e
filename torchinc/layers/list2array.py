"""A list of arrays as one array."""

from collections.abc import Callable
from typing import TypeVar

from ..config import registry
from ..model import Model
from ..types import Array2d
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._forms import converts

OutT = TypeVar("OutT", bound=Array2d)
InT = list[OutT]


@registry.layers("list2array.v1")
def list2array() -> Model[InT[OutT], OutT]:
    return Model("list2array", forward)


def forward(model: Model, Xs: InT[OutT], is_train: bool) -> tuple[OutT, Callable]:
    lengths = list(map(len, Xs))
    return model.ops.flatten(Xs), lambda dY: model.ops.unflatten(dY, lengths)


converts(forward, "list", "array")
