"""Layer normalization."""

from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Operation, Recorded, Tracer, Value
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
from ._definition import Builder, definition
from ._dims import infer_dims

InT = Floats2d


@registry.layers("LayerNorm.v1")
def LayerNorm(nI: int | None = None) -> Model[InT, InT]:
    """Standardize each row, then apply a gain G and a bias b: (batch, nI) -> (batch, nI)."""
    dims, params = dict.fromkeys(("nI", "nO"), nI), dict.fromkeys(("G", "b"))
    return Model("layernorm", forward, init=init, dims=dims, params=params)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_LAYER_NORM, X, g.param("G", 1), g.param("b", 1))


def _record(ops: Any, X: Array, G: Array, b: Array) -> Recorded:
    rows = X.reshape(0, len(G)) if X.shape == (0, 0) else X
    if rows.shape[1:] != G.shape:
        return _record_broadcasting(ops, rows, G, b)
    if rows.dtype != G.dtype:
        rows = boundary(ops).compute(Tensor.contiguous, rows)  # Integers become float64.
    Y, *moments = boundary(ops).call(layer_norm, rows, G, b)

    def backprop(dY: Array) -> tuple[Array, ...]:
        _checks.same_shape(dY, rows)
        return boundary(ops).call(backprop_layer_norm, dY, rows, *moments, G, b)

    return Y, backprop


def _record_broadcasting(ops: Any, X: Array, G: Array, b: Array) -> Recorded:
    """For input that isn't (batch, nI). thinc standardizes its second axis, and scales its last."""
    problem = f"LayerNorm's input should have shape (batch, {len(G)}), got {tuple(X.shape)}."
    if X.ndim < 2 or (X.shape[-1] != len(G) and 1 not in (X.shape[-1], len(G))):
        raise ValueError(problem)
    warn_caller(f"{problem} Its second axis is standardized, and the weights are broadcast.")
    Y = boundary(ops).compute(broadcast_layer_norm, X, G, b)
    return Y, lambda dY: boundary(ops).call(backprop_broadcast_layer_norm, dY, X, G)


def _trace(g: Tracer, X: Batch, G: Value, b: Value) -> Value:
    g.require(G.shape == b.shape, "its bias doesn't fit its gain")
    return g.add_rows(_LAYER_NORM, g.floats(X, G.width), G, b)


_LAYER_NORM = Operation("layer_norm", normalized, _record, trace=_trace, is_rowwise=True)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    sample = Y if X is None else X
    infer_dims(model, sample, sample)
    width = model.get_dim("nI")
    if not model.has_dim("nO"):
        model.set_dim("nO", width)
    model.set_param("G", model.ops.xp.ones(width, dtype="float32"))
    model.set_param("b", model.ops.alloc1f(width))


expect_shapes(init, G=("nI",), b=("nI",))
