"""Comparing two inputs after one encoder."""

from typing import Any, TypeVar

from ..config import registry
from ..model import Model, OutT
from ._definition import Builder, definition
from ._dims import infer_dims, inherit_dims

LayerT = TypeVar("LayerT")
SimT = TypeVar("SimT")
InT = tuple[LayerT, LayerT]


@registry.layers("siamese.v1")
def siamese(
    layer: Model[LayerT, SimT], similarity: Model[tuple[SimT, SimT], OutT]
) -> Model[InT[LayerT], OutT]:
    """`siamese(f, g)((x1, x2))` is `g((f(x1), f(x2)))`."""
    name = f"siamese({layer.name}, {similarity.name})"
    dims = {"nI": layer.maybe_get_dim("nI"), "nO": similarity.maybe_get_dim("nO")}
    return Model(name, forward, init=init, dims=dims, layers=[layer, similarity])


@definition
def forward(g: Builder, X1_X2: tuple[Any, Any]) -> Any:
    return g.child(1, g.child_on_items(0, X1_X2))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    encoder, similarity = model.layers
    sample = None if X is None else X[0]
    infer_dims(encoder, sample, None)
    encoder.initialize(X=sample)
    similarity.initialize(X=None if X is None else tuple(map(encoder.predict, X)), Y=Y)
    inherit_dims(model, encoder, "nI")
    inherit_dims(model, similarity, "nO")
