"""A layer that does nothing."""

from collections.abc import Callable
from typing import TypeVar

from .._graph import Batch, Tracer, traced_as
from ..config import registry
from ..model import Model

InOutT = TypeVar("InOutT")


@registry.layers("noop.v1")
def noop(*layers: Model) -> Model[InOutT, InOutT]:
    """Pass the input through. Any layers given become children, and are never called."""
    return Model("noop", forward, layers=layers)


def forward(model: Model, X: InOutT, is_train: bool) -> tuple[InOutT, Callable]:
    return X, unchanged


def unchanged(value: InOutT) -> InOutT:
    return value


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    return X
