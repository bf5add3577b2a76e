"""Running a layer for 2-d arrays on 3-d ones."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._graph import Batch, Tracer, Value, traced_as
from ..config import registry
from ..model import Model
from ..types import Array2d, Array3d
from ._batches import as_rows, through
from ._dims import inherit_dims, initialize_child

InT = TypeVar("InT", bound=Array3d)
OutT = TypeVar("OutT", bound=Array2d)  # The inner layer's.


@registry.layers("with_reshape.v1")
def with_reshape(layer: Model[OutT, OutT]) -> Model[InT, InT]:
    """(a, b, nI) -> (a, b, nO), through a layer that sees (a * b, nI)."""
    dims = dict.fromkeys(("nO", "nI"))
    return Model(f"with_reshape({layer.name})", forward, init=init, dims=dims, layers=[layer])


def forward(model: Model, X: InT, is_train: bool) -> tuple[InT, Callable]:
    leading = X.shape[:-1]
    return through(model.layers[0], X, is_train, as_rows, lambda Y: Y.reshape(*leading, Y.shape[1]))


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    if isinstance(X, Value):
        return g.floats(g.same_rows(g.child(0, g.floats(X)), X))
    data = g.sequences(X, "3d").data
    return X.with_data(g.floats(g.same_rows(g.child(0, data), data)))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    # Without samples thinc initializes the child twice. Seeded weights depend on it.
    for _ in range(2 if X is None and Y is None else 1):
        initialize_child(model, X, Y, as_rows)
    inherit_dims(model, model.layers[0], "nI", "nO")
