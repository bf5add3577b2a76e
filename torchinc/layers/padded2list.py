"""A Padded as a list of arrays."""

from collections.abc import Callable
from typing import TypeVar, cast

from ..config import registry
from ..model import Model
from ..types import List2d, Padded
from ..types._nested import shallow_copy
from ._batches import pad_like
from ._forms import converts

InT = Padded
OutT = TypeVar("OutT", bound=List2d)


@registry.layers("padded2list.v1")
def padded2list() -> Model[InT, OutT]:
    return Model("padded2list", forward)


def forward(model: Model[InT, OutT], Xp: Padded, is_train: bool) -> tuple[OutT, Callable]:
    given = shallow_copy(Xp)
    return cast(OutT, model.ops.padded2list(Xp)), lambda dYs: pad_like(model.ops, dYs, given)


converts(forward, "padded", "list")
