"""A layer whose number of outputs can grow."""

from collections.abc import Callable, Mapping
from typing import Any

from ..backends._boundary import boundary
from ..config import registry
from ..model import InT, Model, OutT
from ._definition import Builder, definition
from ._dims import dims_of


@registry.layers("resizable.v1")
def resizable(layer: Any, resize_layer: Callable) -> Model:
    """Hold a layer that `resize_model` can swap for `resize_layer(layer, new_nO)`."""
    name, attrs = f"resizable({layer.name})", {"resize_layer": resize_layer}
    return Model(name, forward, init=init, dims=dims_of(layer), layers=[layer], attrs=attrs)


@definition
def forward(g: Builder, X: Any) -> Any:
    return g.child(0, X)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    model.layers[0].initialize(X, Y)


def resize_model(model: Model[InT, OutT], new_nO: int) -> Model[InT, OutT]:
    model.layers[0] = model.attrs["resize_layer"](model.layers[0], new_nO)
    return model


def resize_linear_weighted(
    layer: Model, new_nO: int, *, fill_defaults: Mapping[str, float] | None = None
) -> Model:
    """A layer with more outputs, whose parameters start with this one's.

    The rest of each parameter is its value in `fill_defaults`, or zero.
    """
    if layer.layers or layer.ref_names or layer.shims:
        raise ValueError(f"Cannot resize '{layer.name}': it has children, references or shims.")
    if layer.maybe_get_dim("nO") in (None, new_nO) or layer.has_dim("nI") is None:
        layer.set_dim("nO", new_nO, force=True)  # There are no weights to carry over.
        return layer
    grown: Model = Model(
        layer.name,
        layer._func,
        ops=layer.ops,
        attrs=layer.attrs,
        init=layer.init,
        dims=dims_of(layer) | {"nO": new_nO},
        params=dict.fromkeys(layer.param_names),
    ).initialize()
    for name in filter(layer.has_param, layer.param_names):
        old, new = layer.get_param(name), grown.get_param(name)
        put = boundary(grown.ops).put
        new = put(new, ..., (fill_defaults or {}).get(name, 0))
        grown.set_param(name, put(new, slice(len(old)), old))
    return grown
