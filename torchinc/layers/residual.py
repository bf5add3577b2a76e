"""A skip connection."""

from typing import Any, TypeVar

from ..config import registry
from ..model import Model
from ..types import FloatsXd, Padded, Ragged
from ._definition import Builder, definition
from ._dims import inherit_dims, output_sample
from .add import SUM

InT = TypeVar("InT", bound=FloatsXd | list[FloatsXd] | Ragged | Padded)


@registry.layers("residual.v1")
def residual(layer: Model[InT, InT]) -> Model[InT, InT]:
    """`residual(f)(x)` is `x + f(x)`."""
    dims = {name: layer.maybe_get_dim(name) for name in ("nO", "nI")}
    return Model(f"residual({layer.name})", forward, init=init, dims=dims, layers=[layer])


@definition
def forward(g: Builder, X: InT) -> InT:
    return g.combine(SUM, g.with_child(0, X))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    layer = model.layers[0]
    layer.initialize(X=X, Y=output_sample(layer, Y))
    inherit_dims(model, layer, "nO", "nI")
