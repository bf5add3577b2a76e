"""A learned similarity between pairs of vectors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import FLOATS, Batch, Declined, Operation, Recorded, Tracer, Value
from .._graph.operations import result_of
from ..backends import _checks
from ..backends._boundary import boundary
from ..backends._current import ops_of
from ..config import registry
from ..kernels.precision import at_full_precision
from ..kernels.similarity import backprop_cauchy, backprop_closeness, cauchy, closeness
from ..model import Model
from ..types import Floats1d, Floats2d
from ._definition import Builder, definition
from ._dims import infer_dims

InT = tuple[Floats2d, Floats2d]
OutT = Floats1d
_cauchy = at_full_precision(cauchy)


@registry.layers("CauchySimilarity.v1")
def CauchySimilarity(nI: int | None = None) -> Model[InT, OutT]:
    """`1 / (1 + sum(W * (x1 - x2)²))`: two of (batch, nI) -> (batch,)."""
    dims = {"nI": nI, "nO": 1}
    return Model("cauchy_similarity", forward, init=init, dims=dims, params={"W": None})


@definition
def forward(g: Builder, X1_X2: InT) -> Floats1d:
    return g.combine(_CAUCHY, X1_X2, g.param("W", 1))


def _record(ops: Any, X1: Array, X2: Array, W: Array) -> Recorded:
    for X in X1, X2:
        _checks.shape("CauchySimilarity's input", X, (len(X), len(W)))
    Y = boundary(ops).compute(_cauchy, X1, X2, W)
    return Y, lambda dY: boundary(ops).call(backprop_cauchy, dY, Y, X1, X2, W)


def _record_equal_rows(ops: Any, X1: Tensor, X2: Tensor, W: Tensor) -> Recorded:
    if X1.shape != X2.shape:  # The layer broadcasts a single row, and a graph can't.
        raise Declined
    return _record(ops, X1, X2, W)


def _trace(g: Tracer, pair: Batch, W: Value) -> Value:
    g.require(len(pair) == 2, "its input is not a pair")
    X1, X2 = (g.floats(X, W.width) for X in pair)
    return g.add(_CAUCHY, [X1, X2, W], Value(FLOATS, X1.batch_dim))[0]


_CAUCHY = Operation(
    "cauchy_similarity",
    cauchy,
    _record_equal_rows,
    fast=result_of(_record_equal_rows),
    on_arrays=_record,
    trace=_trace,
)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, X, None)
    model.set_param("W", model.ops.xp.ones(model.get_dim("nI"), dtype="float32"))


def inverse(total: Array) -> tuple[Array, Callable]:
    """`1 / (1 + total)`, and its callback."""
    ops = ops_of(total)
    Y = boundary(ops).call(closeness, total)
    return Y, lambda dY: boundary(ops).call(backprop_closeness, dY, Y)
