"""Layer normalization."""

from collections.abc import Callable
from typing import Any

from .._bridge import Array
from ..backends import _checks
from ..config import registry
from ..kernels.normalization import backprop_layer_norm, layer_norm
from ..model import Model
from ..model._loading import expect_shapes
from ..types import Floats2d
from ._dims import infer_dims

InT = Floats2d


@registry.layers("LayerNorm.v1")
def LayerNorm(nI: int | None = None) -> Model[InT, InT]:
    """Standardize each row, then apply a gain G and a bias b: (batch, nI) -> (batch, nI)."""
    dims, params = dict.fromkeys(("nI", "nO"), nI), dict.fromkeys(("G", "b"))
    return Model("layernorm", forward, init=init, dims=dims, params=params)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    ops, G, b = model.ops, model.get_param("G"), model.get_param("b")
    rows = X.reshape(0, len(G)) if X.shape == (0, 0) else X
    _checks.shape("LayerNorm's input", rows, (len(rows), len(G)))
    Y, *moments = ops._apply(layer_norm, rows, G, b)

    def backprop(dY: Array) -> Array:
        _checks.same_shape(dY, rows)
        dX, dG, db = ops._apply(backprop_layer_norm, dY, rows, *moments, G, b)
        model.inc_grad("G", dG)
        model.inc_grad("b", db)
        return dX

    return Y, backprop


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    sample = Y if X is None else X
    infer_dims(model, sample, sample)
    width = model.get_dim("nI")
    if not model.has_dim("nO"):
        model.set_dim("nO", width)
    model.set_param("G", model.ops.xp.ones(width, dtype="float32"))
    model.set_param("b", model.ops.alloc1f(width))


expect_shapes(init, G=("nI",), b=("nI",))
