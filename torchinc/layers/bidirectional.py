"""Two recurrent layers side by side."""

from typing import Any

from ..config import registry
from ..model import Model
from ..types import Padded
from ._batches import with_data
from ._definition import Builder, definition
from .concatenate import JOIN

InT = Padded
OutT = Padded


@registry.layers("bidirectional.v1")
def bidirectional(l2r: Model[InT, OutT], r2l: Model[InT, OutT] | None = None) -> Model[InT, OutT]:
    """Join two layers' outputs. The second defaults to a copy of the first.

    As in thinc, whose saved models depend on it, the input is *not* reversed for the second.
    """
    layers = [l2r, l2r.copy() if r2l is None else r2l]
    return Model(f"bi{l2r.name}", forward, init=init, layers=layers)


@definition
def forward(g: Builder, X: Padded) -> Padded:
    return g.combine(JOIN, g.each_child(X))


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    half = None if Y is None else with_data(Y, Y.data[..., : Y.data.shape[-1] // 2])
    for layer in model.layers:
        layer.initialize(X=X, Y=half)
