"""Indexing as a layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._arrays.bridge import Array
from ..model import Model
from ..types import ArrayXd, FloatsXd, IntsXd

AxisIndex = int | slice | Sequence[int]
Index = AxisIndex | tuple[AxisIndex, ...]
ArrayTXd = TypeVar("ArrayTXd", bound=ArrayXd)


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
            cells = ops.xp.arange(math.prod(shape)).reshape(shape)[index]
            ops.scatter_add(dX.reshape(-1), cells, dY)
        return dX

    try:
        return X[index], backprop
    except IndexError:
        if len(X):
            raise
        return X.reshape(0), backprop  # An empty batch may not know its width.
