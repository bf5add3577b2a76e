"""A linear model over hashed features, as used for bags of words."""

import math
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import FLOATS, Bag, Batch, Operation, Recorded, Tracer, Value
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..kernels import sparse
from ..kernels.devices import sent
from ..kernels.elementwise import sum_rows
from ..model import Model
from ..types import ArrayXd
from ._definition import Builder, definition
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


@definition
def forward(g: Builder, keys_values_lengths: InT) -> ArrayXd:
    layout = g.dim("nO"), g.dim("length"), bool(g.attr("v1_indexing"))
    W, b = g.param("W", 1), g.param("b", 1)
    return g.combine(_SPARSE_LINEAR, keys_values_lengths, W, b, layout=layout)


def _features(keys: Tensor, lengths: Tensor, layout: tuple) -> dict[str, Tensor]:
    """The weights' positions and each sequence's number of keys, for (rows, k) or (rows,) keys."""
    return {
        "positions": sparse.weight_positions(keys.flatten(), *layout),
        "lengths": sent(lengths, keys.device) * math.prod(keys.shape[1:]),
    }


def _scores(
    keys: Tensor, amounts: Tensor, lengths: Tensor, W: Tensor, b: Tensor, layout: tuple
) -> Tensor:
    features = _features(keys, lengths, layout)
    return sparse.sparse_linear(amounts.flatten().to(W.dtype), W, b, **features)


def _record(
    ops: Any, keys: Tensor, amounts: Array, lengths: Tensor, W: Array, b: Array, layout: tuple
) -> Recorded:
    call, features, amounts = boundary(ops).call, _features(keys, lengths, layout), amounts.ravel()

    def backprop(dY: Array) -> tuple[Array | None, ...]:
        _checks.shape("dY", dY, (len(lengths), layout[0]))
        dW = call(sparse.backprop_sparse_linear, dY, amounts, size=len(W), **features)
        return None, None, None, dW, call(sum_rows, dY)

    return call(sparse.sparse_linear, amounts, W, b, **features), backprop


def _record_checked(
    ops: Any, keys: Array, values: Array, lengths: Array, W: Array, b: Array, layout: tuple
) -> Recorded:
    """As in thinc, the lengths may leave keys unused, and the input stands for its own gradient."""
    sizes = _checks.host_lengths(lengths)
    used = _checks.rows_covered(sizes, min(len(keys), len(values)))
    _checks.shape("W", W, (layout[0] * layout[1],))
    amounts = ops.asarray(values[:used], dtype=W.dtype)  # Cheaper than widening the weights.
    bag = boundary(ops).keys(keys[:used]), amounts, boundary(ops).tensor(sizes)
    Y, backprop = _record(ops, *bag, W, b, layout)
    return Y, lambda dY: (keys, values, lengths, *backprop(dY)[3:])


def _trace(g: Tracer, X: Batch, W: Value, b: Value, layout: tuple) -> Value:
    if g.is_for_export and type(X) is tuple and len(X) == 3:
        X = Bag(g.ids(X[0], 1), X[1], g.ids(X[2], 1))
    g.require(isinstance(X, Bag), "its features were not made within the graph")
    classes, length, _ = layout
    fits = W.width == classes * length and b.width == classes
    g.require(fits, "its weights don't fit its dimensions")
    Y = Value(FLOATS, X.lengths.batch_dim, (classes,))
    return g.add(_SPARSE_LINEAR, [*X, W, b], Y, layout=layout)[0]


_SPARSE_LINEAR = Operation(
    "sparse_linear", _scores, _record, on_arrays=_record_checked, trace=_trace
)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, Y)
    classes = model.get_dim("nO")
    model.set_param("W", model.ops.alloc1f(classes * model.get_dim("length")))
    model.set_param("b", model.ops.alloc1f(classes))
