"""A linear model over hashed features, as used for bags of words."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Bag, Batch, Builder, Operation, Value, lowering
from .._graph.ir import FLOATS
from .._graph.operations import Recorded
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..kernels import sparse
from ..kernels.devices import sent
from ..kernels.elementwise import sum_rows
from ..model import Model
from ..types import ArrayXd
from ._dims import infer_dims

InT = tuple[ArrayXd, ArrayXd, ArrayXd]
OutT = ArrayXd


@registry.layers("SparseLinear.v1")
def SparseLinear(nO: int | None = None, length: int = 2**18) -> Model[InT, OutT]:
    """SparseLinear_v2, except that the classes share weights. It is here for saved models."""
    model = SparseLinear_v2(nO, length)
    model.attrs["v1_indexing"] = True
    return model


@registry.layers("SparseLinear.v2")
def SparseLinear_v2(nO: int | None = None, length: int = 2**18) -> Model[InT, OutT]:
    """(keys, values, lengths) -> (len(lengths), nO), with `length` weights for each class."""
    dims, params = {"nO": nO, "length": length}, dict.fromkeys(("W", "b"))
    attrs = {"v1_indexing": False}
    return Model("sparse_linear", forward, init=init, dims=dims, params=params, attrs=attrs)


def forward(model: Model, keys_values_lengths: InT, is_train: bool) -> tuple[ArrayXd, Callable]:
    ops, W, b = model.ops, model.get_param("W"), model.get_param("b")
    keys, values, lengths = keys_values_lengths
    sizes = _checks.host_lengths(lengths)
    used = _checks.rows_covered(sizes, min(len(keys), len(values)))
    classes, length = model.get_dim("nO"), model.get_dim("length")
    _checks.shape("W", W, (classes * length,))
    overlapping = model.attrs["v1_indexing"]
    positions = sparse.weight_positions(
        boundary(ops).keys(keys[:used]), classes, length, overlapping
    )
    layout = {"positions": positions, "lengths": boundary(ops).tensor(sizes)}
    amounts = ops.asarray(values[:used], dtype=W.dtype)  # Cheaper than widening the weights.

    def backprop(dY: Array) -> InT:
        _checks.shape("dY", dY, (len(sizes), classes))
        dW = boundary(ops).call(sparse.backprop_sparse_linear, dY, amounts, size=len(W), **layout)
        model.inc_grad("W", dW)
        model.inc_grad("b", boundary(ops).call(sum_rows, dY))
        return keys, values, lengths

    return boundary(ops).call(sparse.sparse_linear, amounts, W, b, **layout), backprop


def _features(bag: tuple[Tensor, ...], layout: tuple) -> tuple[Tensor, ...]:
    """The amounts, their weights' positions, and the lengths, for (rows, k) or (rows,) keys."""
    keys, amounts, lengths = bag
    positions = sparse.weight_positions(keys.flatten(), *layout)
    return amounts.flatten(), positions, sent(lengths, keys.device) * math.prod(keys.shape[1:])


def _scores(W: Tensor, b: Tensor, *bag: Tensor, layout: tuple) -> Tensor:
    amounts, positions, lengths = _features(bag, layout)
    return sparse.sparse_linear(amounts.to(W.dtype), W, b, positions, lengths)


def _record(W: Tensor, b: Tensor, *bag: Tensor, layout: tuple) -> Recorded:
    amounts, positions, lengths = _features(bag, layout)

    def backprop(dY: Tensor) -> tuple[Tensor, Tensor]:
        return sparse.backprop_sparse_linear(dY, amounts, positions, lengths, len(W)), sum_rows(dY)

    return sparse.sparse_linear(amounts, W, b, positions, lengths), backprop


_SPARSE_LINEAR = Operation("sparse_linear", _scores, _record)


@lowering(forward)
def _lower(graph: Builder, X: Batch) -> Batch:
    if graph.is_for_export and type(X) is tuple and len(X) == 3:
        X = Bag(graph.ids(X[0], 1), X[1], graph.ids(X[2], 1))
    # Given arrays, the layer checks their lengths, and hands the same arrays back as the gradient.
    graph.require(isinstance(X, Bag), "its features were not made within the graph")
    W, b = graph.parameter("W", 1), graph.parameter("b", 1)
    classes, length = graph.dim("nO"), graph.dim("length")
    fits = W.width == classes * length and b.width == classes
    graph.require(fits, "its weights don't fit its dimensions")
    layout = classes, length, bool(graph.attr("v1_indexing"))
    Y = Value(FLOATS, X.lengths.rows, (classes,))
    return graph.add(_SPARSE_LINEAR, [W, b, *X], Y, layout=layout)[0]


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, Y)
    classes = model.get_dim("nO")
    model.set_param("W", model.ops.alloc1f(classes * model.get_dim("length")))
    model.set_param("b", model.ops.alloc1f(classes))
