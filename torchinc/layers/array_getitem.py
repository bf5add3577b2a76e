"""Indexing as a layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy

from .._arrays.bridge import Array
from .._arrays.jax_arrays import picked
from .._graph import Batch, Builder, Value, lowering
from .._graph.operations import COLUMNS
from ..model import Model
from ..types import ArrayXd, FloatsXd, IntsXd
from ._batches import added_to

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
    shape, dtype = X.shape, X.dtype

    def backprop(dY: Array) -> Array:
        dX = ops.alloc(shape, dtype=dtype)
        if dX.size and dtype.kind == "f":  # Ids have no gradient.
            cells = picked(ops.xp.arange(math.prod(shape)).reshape(shape), index)
            dX = added_to(ops, dX.reshape(-1), cells, dY).reshape(shape)
        return dX

    try:
        return picked(X, index), backprop
    except IndexError:
        if len(X):
            raise
        return X.reshape(0), backprop  # An empty batch may not know its width.


@lowering(forward, "scatter_add")
def _lower(graph: Builder, X: Batch) -> Batch:
    index = graph.attr("index")
    graph.require(isinstance(X, Value) and X.shape, "its input is not a matrix")
    keeps_rows = type(index) is tuple and len(index) == 2 and index[0] in _ALL_ROWS
    graph.require(keeps_rows, "its index picks rows, where a graph picks only columns")
    try:
        chosen = numpy.arange(X.width)[index[1]]
    except (IndexError, TypeError, ValueError):
        graph.refuse("its index doesn't fit its input")
    graph.require(chosen.ndim <= 1 and chosen.size, "its index doesn't pick a row of columns")
    columns = tuple(chosen.tolist()) if chosen.ndim else int(chosen)
    return graph.add(COLUMNS, [X], Value(X.dtype, X.rows, chosen.shape), columns=columns)[0]
