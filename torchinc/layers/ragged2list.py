"""A Ragged as a list of arrays."""

from collections.abc import Callable
from typing import TypeVar, cast

from ..config import registry
from ..model import Model
from ..types import ListXd, Ragged
from ._forms import converts

InT = Ragged
OutT = TypeVar("OutT", bound=ListXd)


@registry.layers("ragged2list.v1")
def ragged2list() -> Model[InT, OutT]:
    return Model("ragged2list", forward)


def forward(model: Model[InT, OutT], Xr: Ragged, is_train: bool) -> tuple[OutT, Callable]:
    ops, lengths = model.ops, Xr.lengths
    seqs = cast(OutT, ops.unflatten(Xr.dataXd, lengths))
    return seqs, lambda dYs: Ragged(ops.flatten(dYs), lengths)


converts(forward, "ragged", "list")
