"""Attention to a learned query."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Operation, lowering
from .._graph.operations import Recorded
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import uniform_init
from ..kernels import softmax as kernels
from ..kernels.devices import sent
from ..kernels.elementwise import add, multiply
from ..kernels.precision import at_full_precision
from ..kernels.softmax import backprop_weighting
from ..model import Model
from ..types import Ragged
from ._dims import infer_dims
from .noop import unchanged

InT = Ragged
OutT = Ragged


@registry.layers("ParametricAttention.v1")
def ParametricAttention(nO: int | None = None) -> Model[InT, OutT]:
    """Weight each row by the softmax, over its sequence, of its product with the query Q."""
    return Model("para-attn", forward, init=init, dims={"nO": nO}, params={"Q": None})


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Ragged, Callable]:
    return attend(model, Xr, Xr.dataXd, unchanged)


def attend(
    model: Model, Xr: Ragged, keys: Array, backprop_keys: Callable
) -> tuple[Ragged, Callable]:
    """Attention over Xr, scored on keys that were computed from it."""
    ops, lengths, query = model.ops, Xr.lengths, model.get_param("Q").reshape(-1, 1)
    X, keys = (a.reshape(0, len(query)) if a.shape == (0, 0) else a for a in (Xr.dataXd, keys))
    weights = ops.softmax_sequences(ops.gemm(keys, query), lengths)

    def backprop(dYr: Ragged) -> Ragged:
        dX, d_weights = boundary(ops).call(backprop_weighting, dYr.dataXd, X, weights)
        d_scores = ops.backprop_softmax_sequences(d_weights, weights, lengths)
        model.inc_grad("Q", ops.gemm(keys, d_scores, trans1=True).reshape(-1))
        through_keys = backprop_keys(ops.gemm(d_scores, query, trans2=True))
        return Ragged(boundary(ops).call(add, dX, through_keys), lengths)

    return Ragged(boundary(ops).call(multiply, X, weights), lengths), backprop


def _attended(X: Tensor, keys: Tensor, Q: Tensor, lengths: Tensor) -> Tensor:
    return multiply(X, kernels.attention(keys, Q, sent(lengths, X.device)))


def _record(X: Tensor, keys: Tensor, Q: Tensor, host_lengths: Tensor) -> Recorded:
    lengths = sent(host_lengths, X.device)
    weights = at_full_precision(kernels.attention)(keys, Q, lengths)

    def backprop(dY: Tensor) -> tuple[Tensor, ...]:
        dX, d_weights = backprop_weighting(dY, X, weights)
        return dX, *kernels.backprop_attention(d_weights, weights, keys, Q, lengths)

    return multiply(X, weights), backprop


_ATTEND = Operation("attention", _attended, _record, at_full_precision(_attended))
METHODS = "gemm", "softmax_sequences", "backprop_softmax_sequences"


def lower_attention(graph: Builder, X: Batch, keys: Batch) -> Batch:
    Q, data = graph.parameter("Q", 1), graph.floats(X.data)
    keys = graph.floats(graph.same_rows(keys, data), Q.width)
    return X.with_data(graph.apply(_ATTEND, data, keys, Q, X.lengths))


@lowering(forward, *METHODS)
def _lower(graph: Builder, X: Batch) -> Batch:
    return lower_attention(graph, X, graph.sequences(X, "ragged").data)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, X)  # The output is as wide as the input.
    model.set_param("Q", uniform_init(model.ops, (model.get_dim("nO"),)))
