"""A learned similarity between pairs of vectors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Declined, Operation, Value, lowering
from .._graph.ir import FLOATS
from .._graph.operations import Recorded
from ..backends import _checks, get_array_ops
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.precision import at_full_precision
from ..kernels.similarity import backprop_cauchy, backprop_closeness, cauchy, closeness
from ..model import Model
from ..types import Floats1d, Floats2d
from ._dims import infer_dims

InT = tuple[Floats2d, Floats2d]
OutT = Floats1d
_cauchy = at_full_precision(cauchy)


@registry.layers("CauchySimilarity.v1")
def CauchySimilarity(nI: int | None = None) -> Model[InT, OutT]:
    """`1 / (1 + sum(W * (x1 - x2)²))`: two of (batch, nI) -> (batch,)."""
    dims = {"nI": nI, "nO": 1}
    return Model("cauchy_similarity", forward, init=init, dims=dims, params={"W": None})


def forward(model: Model, X1_X2: InT, is_train: bool) -> tuple[Floats1d, Callable]:
    (X1, X2), W = X1_X2, model.get_param("W")
    for X in X1_X2:
        _checks.shape("CauchySimilarity's input", X, (len(X), len(W)))
    Y = boundary(model.ops).compute(_cauchy, X1, X2, W)

    def backprop(dY: Array) -> InT:
        dX1, dX2, dW = boundary(model.ops).call(backprop_cauchy, dY, Y, X1, X2, W)
        model.inc_grad("W", dW)
        return dX1, dX2

    return Y, backprop


def _record(X1: Tensor, X2: Tensor, W: Tensor) -> Recorded:
    Y = _eager(X1, X2, W)
    return Y, lambda dY: backprop_cauchy(dY, Y, X1, X2, W)


def _eager(X1: Tensor, X2: Tensor, W: Tensor) -> Tensor:
    if X1.shape != X2.shape:
        raise Declined
    return _cauchy(X1, X2, W)


_CAUCHY = Operation("cauchy_similarity", cauchy, _record, _eager)


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    graph.require(type(X) is tuple and len(X) == 2, "its input is not a pair")
    W = graph.parameter("W", 1)
    X1, X2 = (graph.floats(each, W.width) for each in X)
    return graph.add(_CAUCHY, [X1, X2, W], Value(FLOATS, X1.rows))[0]


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, X, None)
    model.set_param("W", model.ops.xp.ones(model.get_dim("nI"), dtype="float32"))


def inverse(total: Array) -> tuple[Array, Callable]:
    """`1 / (1 + total)`, and its callback."""
    ops = get_array_ops(total)
    Y = boundary(ops).call(closeness, total)
    return Y, lambda dY: boundary(ops).call(backprop_closeness, dY, Y)
