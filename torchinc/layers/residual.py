"""A skip connection."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import Model
from ..types import FloatsXd, Padded, Ragged
from ._batches import add_batches
from ._dims import inherit_dims, output_sample
from .add import lower_sum

InT = TypeVar("InT", bound=FloatsXd | list[FloatsXd] | Ragged | Padded)


@registry.layers("residual.v1")
def residual(layer: Model[InT, InT]) -> Model[InT, InT]:
    """`residual(f)(x)` is `x + f(x)`."""
    dims = {name: layer.maybe_get_dim(name) for name in ("nO", "nI")}
    return Model(f"residual({layer.name})", forward, init=init, dims=dims, layers=[layer])


def forward(model: Model, X: InT, is_train: bool) -> tuple[InT, Callable]:
    Y, backprop = model.layers[0](X, is_train)
    return add_batches(model.ops, X, Y), lambda dY: add_batches(model.ops, dY, backprop(dY))


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    return lower_sum(graph, [X, graph.child(0, X)])


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    layer = model.layers[0]
    layer.initialize(X=X, Y=output_sample(layer, Y))
    inherit_dims(model, layer, "nO", "nI")
