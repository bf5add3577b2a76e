"""A Ragged as a list of arrays."""

from collections.abc import Callable
from typing import TypeVar

from ..config import registry
from ..model import Model
from ..types import ListXd, Ragged

InT = Ragged
OutT = TypeVar("OutT", bound=ListXd)


@registry.layers("ragged2list.v1")
def ragged2list() -> Model[InT, OutT]:
    return Model("ragged2list", forward)


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[ListXd, Callable]:
    ops, lengths = model.ops, Xr.lengths
    return ops.unflatten(Xr.dataXd, lengths), lambda dYs: Ragged(ops.flatten(dYs), lengths)
