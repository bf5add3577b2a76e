"""Layer normalization."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Operation, lowering
from .._graph.operations import Recorded
from .._plumbing.warning import warn_caller
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.normalization import (
    backprop_broadcast_layer_norm,
    backprop_layer_norm,
    broadcast_layer_norm,
    layer_norm,
    normalized,
)
from ..model import Model
from ..model._fitting import expect_shapes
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
    if rows.shape[1:] != G.shape:
        return _broadcasting_forward(model, rows)
    if rows.dtype != G.dtype:
        rows = boundary(ops).compute(Tensor.contiguous, rows)  # Integers become float64.
    Y, *moments = boundary(ops).call(layer_norm, rows, G, b)

    def backprop(dY: Array) -> Array:
        _checks.same_shape(dY, rows)
        dX, dG, db = boundary(ops).call(backprop_layer_norm, dY, rows, *moments, G, b)
        model.inc_grad("G", dG)
        model.inc_grad("b", db)
        return dX

    return Y, backprop


def _broadcasting_forward(model: Model, X: Array) -> tuple[Array, Callable]:
    """For input that isn't (batch, nI). thinc standardizes its second axis, and scales its last."""
    ops, G, b = model.ops, model.get_param("G"), model.get_param("b")
    problem = f"LayerNorm's input should have shape (batch, {len(G)}), got {tuple(X.shape)}."
    if X.ndim < 2 or (X.shape[-1] != len(G) and 1 not in (X.shape[-1], len(G))):
        raise ValueError(problem)
    warn_caller(f"{problem} Its second axis is standardized, and the weights are broadcast.")

    def backprop(dY: Array) -> Array:
        dX, dG, db = boundary(ops).call(backprop_broadcast_layer_norm, dY, X, G)
        model.inc_grad("G", dG)
        model.inc_grad("b", db)
        return dX

    return boundary(ops).compute(broadcast_layer_norm, X, G, b), backprop


def _record(X: Tensor, G: Tensor, b: Tensor) -> Recorded:
    Y, mean, inverse_deviation = layer_norm(X, G, b)
    return Y, lambda dY: backprop_layer_norm(dY, X, mean, inverse_deviation, G, b)


_LAYER_NORM = Operation("layer_norm", normalized, _record, is_rowwise=True)


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    G, b = graph.parameter("G", 1), graph.parameter("b", 1)
    graph.require(G.shape == b.shape, "its bias doesn't fit its gain")
    return graph.apply(_LAYER_NORM, graph.floats(X, G.width), G, b)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    sample = Y if X is None else X
    infer_dims(model, sample, sample)
    width = model.get_dim("nI")
    if not model.has_dim("nO"):
        model.set_dim("nO", width)
    model.set_param("G", model.ops.xp.ones(width, dtype="float32"))
    model.set_param("b", model.ops.alloc1f(width))


expect_shapes(init, G=("nI",), b=("nI",))
