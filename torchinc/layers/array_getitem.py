"""Indexing as a layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy

from .._arrays.bridge import Array
from .._graph import Batch, Tracer, Value, traced_as
from .._graph.operations import COLUMNS, added_to
from ..backends._boundary import boundary
from ..model import Model
from ..types import ArrayXd, FloatsXd, IntsXd

AxisIndex = int | slice | Sequence[int]
Index = AxisIndex | tuple[AxisIndex, ...]
ArrayTXd = TypeVar("ArrayTXd", bound=ArrayXd)
_ALL_ROWS = slice(None), slice(0, None)


def array_getitem(index: Index) -> Model[ArrayTXd, ArrayTXd]:
    """`X[index]`. For `X[:, 2]` the index is `(slice(None), 2)`."""
    return Model("array-getitem", forward, attrs={"index": index})


def floats_getitem(index: Index) -> Model[FloatsXd, FloatsXd]:
    return Model("floats-getitem", forward, attrs={"index": index})


def ints_getitem(index: Index) -> Model[IntsXd, IntsXd]:
    return Model("ints-getitem", forward, attrs={"index": index})


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    ops, index = model.ops, model.attrs["index"]
    X = ops.asarray(X)
    take, shape, dtype = boundary(ops).take, X.shape, X.dtype

    def backprop(dY: Array) -> Array:
        dX = ops.alloc(shape, dtype=dtype)
        if dX.size and dtype.kind == "f":  # Ids have no gradient.
            cells = take(ops.xp.arange(math.prod(shape)).reshape(shape), index)
            dX = added_to(ops, dX.reshape(-1), cells, dY).reshape(shape)
        return dX

    try:
        return take(X, index), backprop
    except IndexError:
        if len(X):
            raise
        return X.reshape(0), backprop  # An empty batch may not know its width.


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    index = g.attr("index")
    g.require(isinstance(X, Value) and X.shape, "its input is not a matrix")
    is_pair = type(index) is tuple and len(index) == 2
    keeps_rows = is_pair and isinstance(index[0], slice) and index[0] in _ALL_ROWS
    g.require(keeps_rows, "its index picks rows, where a graph picks only columns")
    try:
        chosen = numpy.arange(X.width)[index[1]]
    except (IndexError, TypeError, ValueError):
        g.refuse("its index doesn't fit its input")
    g.require(chosen.ndim <= 1 and chosen.size, "its index doesn't pick a row of columns")
    columns = tuple(chosen.tolist()) if chosen.ndim else int(chosen)
    return g.add(COLUMNS, [X], Value(X.dtype, X.batch_dim, chosen.shape), columns=columns)[0]
