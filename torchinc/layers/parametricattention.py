"""Attention to a learned query."""

from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Operation, Recorded, Tracer, Value
from .._graph.operations import gemm, on_device
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import uniform_init
from ..kernels import softmax as kernels
from ..kernels.devices import sent
from ..kernels.elementwise import multiply
from ..kernels.precision import at_full_precision
from ..kernels.softmax import backprop_weighting
from ..model import Model
from ..types import Ragged
from ._definition import Builder, definition
from ._dims import infer_dims

InT = Ragged
OutT = Ragged


@registry.layers("ParametricAttention.v1")
def ParametricAttention(nO: int | None = None) -> Model[InT, OutT]:
    """Weight each row by the softmax, over its sequence, of its product with the query Q."""
    return Model("para-attn", forward, init=init, dims={"nO": nO}, params={"Q": None})


@definition
def forward(g: Builder, Xr: Ragged) -> Ragged:
    return attend(g, Xr, None)


def attend(g: Builder, Xr: Any, key_transform: str | None) -> Any:
    """Attention that is scored on the rows, or on what the layer of this name makes of them."""
    rows, lengths = g.unpack(Xr)
    pair = g.with_child(key_transform, rows)
    return g.pack(g.combine(_ATTENTION, pair, g.param("Q", 1), lengths), lengths)


def _attended(X: Tensor, keys: Tensor, Q: Tensor, lengths: Tensor) -> Tensor:
    return multiply(X, kernels.attention(keys, Q, sent(lengths, X.device)))


def _record(ops: Any, X: Array, keys: Array, Q: Array, lengths: Array) -> Recorded:
    query = Q.reshape(-1, 1)
    X, keys = (each.reshape(0, len(Q)) if each.shape == (0, 0) else each for each in (X, keys))
    weights = ops.softmax_sequences(ops.gemm(keys, query), lengths)

    def backprop(dY: Array) -> tuple[Array, ...]:
        dX, d_weights = boundary(ops).call(backprop_weighting, dY, X, weights)
        d_scores = ops.backprop_softmax_sequences(d_weights, weights, lengths)
        dQ = ops.gemm(keys, d_scores, trans1=True).reshape(-1)
        return dX, ops.gemm(d_scores, query, trans2=True), dQ

    return boundary(ops).call(multiply, X, weights), backprop


def _trace(g: Tracer, pair: Batch, Q: Value, lengths: Value) -> Value:
    X = g.floats(pair[0])
    return g.add_rows(_ATTENTION, X, g.floats(g.same_rows(pair[1], X), Q.width), Q, lengths)


_ATTENTION = Operation(
    "attention",
    _attended,
    _record,
    {
        "gemm": gemm,
        "softmax_sequences": on_device(kernels.softmax_sequences),
        "backprop_softmax_sequences": lambda dY, Y, lengths: kernels.backprop_softmax_sequences(
            dY, Y, sent(lengths, Y.device)
        ),
    },
    fast=at_full_precision(_attended),
    trace=_trace,
)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, X)  # The output is as wide as the input.
    model.set_param("Q", uniform_init(model.ops, (model.get_dim("nO"),)))
