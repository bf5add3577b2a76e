"""A list of arrays as a Ragged."""

from collections.abc import Callable
from typing import TypeVar

from ..config import registry
from ..model import Model
from ..types import ListXd, Ragged
from ._batches import to_ragged
from ._forms import converts

InT = TypeVar("InT", bound=ListXd)
OutT = Ragged


@registry.layers("list2ragged.v1")
def list2ragged() -> Model[InT, OutT]:
    return Model("list2ragged", forward)


def forward(model: Model, Xs: InT, is_train: bool) -> tuple[Ragged, Callable]:
    return to_ragged(model.ops, Xs), lambda dYr: model.ops.unflatten(dYr.dataXd, dYr.lengths)


converts(forward, "list", "ragged")
