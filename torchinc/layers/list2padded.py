"""A list of arrays as a Padded."""

from collections.abc import Callable
from typing import TypeVar

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import Model
from ..types import List2d, Padded
from ._packing import CONVERSIONS

InT = TypeVar("InT", bound=List2d)
OutT = Padded


@registry.layers("list2padded.v1")
def list2padded() -> Model[InT, OutT]:
    return Model("list2padded", forward)


def forward(model: Model, Xs: InT, is_train: bool) -> tuple[Padded, Callable]:
    return model.ops.list2padded(Xs), model.ops.padded2list


@lowering(forward, *CONVERSIONS)
def _lower(graph: Builder, X: Batch) -> Batch:
    graph.padded_with_zeros.add(graph.sequences(X, "list").data)
    return X.as_form("padded")
