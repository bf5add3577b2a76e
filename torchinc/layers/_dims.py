"""Inferring dimensions, and passing them between a layer and its parent."""

from collections.abc import Callable
from typing import Any

from ..model import Model
from ..types._nested import get_width


def infer_dims(model: Model, X: Any, Y: Any) -> None:
    """Take nI and nO from the samples, where they are given and the model has such dimensions."""
    for name, sample in ("nI", X), ("nO", Y):
        if sample is not None and model.has_dim(name) is not False:
            model.set_dim(name, get_width(sample))


def dims_of(layer: Model) -> dict[str, int | None]:
    return {name: layer.maybe_get_dim(name) for name in layer.dim_names}


def inherit_dims(model: Model, layer: Model, *names: str) -> None:
    """Copy those of the named dimensions that the layer has set."""
    for name in filter(layer.has_dim, names):
        model.set_dim(name, layer.get_dim(name))


def branch_dims(layers: tuple[Model, ...]) -> dict[str, int | None]:
    """The dimensions of a node whose children all take its input."""
    all_take_arrays = all(layer.has_dim("nI") is not False for layer in layers)
    return dict.fromkeys(("nO", "nI") if all_take_arrays else ("nO",))


def output_sample(layer: Model, Y: Any) -> Any:
    """Y for a child that is waiting to learn its nO, and otherwise None."""
    return Y if layer.has_dim("nO") is None else None


def initialize_child(model: Model, X: Any, Y: Any, convert: Callable[[Any], Any]) -> None:
    """Initialize an only child, on the samples as it will see them."""
    X, Y = (None if sample is None else convert(sample) for sample in (X, Y))
    model.layers[0].initialize(X=X, Y=Y)
