"""numpy's functions that work along axes, with its dtypes, ties and errors."""

import math
from typing import Any

import numpy
import torch
from torch import Tensor

from . import dtypes
from .axes import normalize_axis_index, normalize_axis_tuple
from .dtypes import NUMPY_DTYPES, cast, sortable, unsortable, widened

Axes = int | tuple[int, ...] | None


def _folded(X: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """X with the axes merged into a last one, and the shape of its reduction.

    torch takes no axes to mean all of them, and some of its reductions take only one.
    """
    axes = normalize_axis_tuple(range(X.ndim) if axis is None else axis, X.ndim)
    others = [i for i in range(X.ndim) if i not in axes]
    kept = [X.shape[i] for i in others]
    size = math.prod(X.shape[i] for i in axes)
    folded = dtypes.rearranged(X, lambda t: t.permute([*others, *axes]).reshape([*kept, size]))
    return folded, [1 if i in axes else n for i, n in enumerate(X.shape)] if keepdims else kept


def _total_dtype(X: Tensor, dtype: Any) -> torch.dtype:
    kind = NUMPY_DTYPES[X.dtype]
    return dtypes.requested(dtype, X.device, {"f": kind, "u": "uint64"}.get(kind.kind, "int64"))


def _as_floats(X: Tensor, dtype: Any = None) -> Tensor:
    default = NUMPY_DTYPES[X.dtype] if X.is_floating_point() else "float64"
    return cast(X, dtypes.requested(dtype, X.device, default))


def total(X: Tensor, axis: Axes, dtype: Any, keepdims: bool, how: str) -> Tensor:
    """`how` is "sum" or "prod"."""
    result = _total_dtype(X, dtype)
    rows, shape = _folded(widened(cast(X, result)), axis, keepdims)
    return cast(getattr(rows, how)(-1).reshape(shape), result)


def cumsum(X: Tensor, axis: int | None, dtype: Any) -> Tensor:
    result = _total_dtype(X, dtype)
    values, axis = along(widened(cast(X, result)), axis)
    return cast(values.cumsum(axis), result)


def mean(X: Tensor, axis: Axes, dtype: Any, keepdims: bool) -> Tensor:
    rows, shape = _folded(_as_floats(X, dtype), axis, keepdims)
    return rows.mean(-1).reshape(shape)


def variance(X: Tensor, axis: Axes, ddof: int, keepdims: bool) -> Tensor:
    rows, shape = _folded(_as_floats(X), axis, keepdims)
    squares = (rows - rows.mean(-1, keepdim=True)).square_().sum(-1)
    return squares.div_(max(rows.shape[-1] - ddof, 0)).reshape(shape)


def norm(X: Tensor, order: float | None, axis: Axes, keepdims: bool) -> Tensor:
    is_vector = isinstance(axis, int) or (axis is None and X.ndim == 1)
    if order is not None and not is_vector:
        raise NotImplementedError("Device arrays don't support matrix norms but the default one.")
    rows, shape = _folded(_as_floats(X), axis, keepdims)
    return torch.linalg.vector_norm(rows, 2 if order is None else order, -1).reshape(shape)


def truth(X: Tensor, axis: Axes, keepdims: bool, how: str) -> Tensor:
    """`how` is "any" or "all"."""
    rows, shape = _folded(cast(X, torch.bool), axis, keepdims)
    return getattr(rows, how)(-1).reshape(shape)


def extreme(X: Tensor, axis: Axes, keepdims: bool, how: str) -> Tensor:
    """`how` is "amax", "amin", "argmax" or "argmin"."""
    rows, shape = _folded(sortable(X), axis, keepdims)
    if rows.shape[-1] == 0:
        raise ValueError(f"Cannot take the {how} of an empty axis: it has no identity.")
    found = getattr(rows, how)(-1).reshape(shape)
    return found if how.startswith("arg") else unsortable(found, X.dtype)


def along(X: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """For functions that flatten their input when given no axis."""
    if axis is None:
        return dtypes.rearranged(X, lambda t: t.reshape(-1)), 0
    return X, normalize_axis_index(axis, X.ndim)


def sort(X: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """The sorted values and their positions. Ties keep their order."""
    keys, axis = along(sortable(X), axis)
    values, positions = keys.sort(dim=axis, stable=True)
    return unsortable(values, X.dtype), positions


def unique(X: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The sorted distinct values, their first positions, each value's place, and their counts."""
    ordered, positions = sort(X, None)
    keys = sortable(ordered)
    is_new = torch.ones_like(keys, dtype=torch.bool)
    is_new[1:] = (keys[1:] != keys[:-1]) & ~keys[:-1].isnan()  # NaNs sort last, and count as one.
    starts = is_new.nonzero()[:, 0]
    places = torch.empty_like(positions).scatter_(0, positions, is_new.cumsum(0) - 1)
    counts = torch.cat((starts, starts.new_full((1,), len(keys)))).diff()
    return unsortable(keys[starts], X.dtype), positions[starts], places.reshape(X.shape), counts


def around(X: Tensor, decimals: int) -> Tensor:
    if X.is_floating_point():
        return X.round(decimals=decimals)
    if decimals < 0 or NUMPY_DTYPES[X.dtype] == numpy.dtype(bool):
        raise NotImplementedError("Device arrays don't support rounding booleans, or to tens.")
    return dtypes.rearranged(X, torch.clone)
