"""A linear model over hashed features, as used for bags of words."""

from collections.abc import Callable
from typing import Any

from .._arrays.bridge import Array
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..kernels import sparse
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


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, Y)
    classes = model.get_dim("nO")
    model.set_param("W", model.ops.alloc1f(classes * model.get_dim("length")))
    model.set_param("b", model.ops.alloc1f(classes))
