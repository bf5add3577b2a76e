"""numpy's functions that work along axes, with its dtypes, ties and errors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import dtypes
from .axes import normalize_axis_index, normalize_axis_tuple
from .dtypes import NUMPY_DTYPES, cast, from_sort_keys, require_real, sort_keys, unsigned_to_int64

Axes = int | tuple[int, ...] | None


def _merge_axes(X: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """X with the axes merged into a last one, and the shape of its reduction.

    In torch an empty tuple of axes means all of them, and some reductions take only one axis.
    """
    if axis is None or (X.ndim == 0 and axis in (0, -1)):
        return dtypes.apply_as_signed(X, torch.flatten), [1] * X.ndim if keepdims else []
    if type(axis) is int:
        axis, shape = normalize_axis_index(axis, X.ndim), list(X.shape)
        shape[axis : axis + 1] = [1] if keepdims else []
        return X if axis == X.ndim - 1 else X.movedim(axis, -1), shape
    if isinstance(axis, list):
        raise TypeError(f"axis must be an integer or a tuple of them, got {axis}")
    axes = normalize_axis_tuple(axis, X.ndim)
    others = [i for i in range(X.ndim) if i not in axes]
    kept = [X.shape[i] for i in others]
    size = math.prod(X.shape[i] for i in axes)
    merged = dtypes.apply_as_signed(X, lambda t: t.permute([*others, *axes]).reshape([*kept, size]))
    return merged, [1 if i in axes else n for i, n in enumerate(X.shape)] if keepdims else kept


def _accumulator_dtype(X: Tensor, dtype: Any) -> torch.dtype:
    require_real(X)
    if dtype is not None:
        return dtypes.requested(dtype, X.device)
    return {"f": X.dtype, "u": torch.uint64}.get(NUMPY_DTYPES[X.dtype].kind, torch.int64)


def as_floats(X: Tensor, dtype: Any = None) -> Tensor:
    if dtype is None and X.is_floating_point():
        return X
    return cast(require_real(X), dtypes.requested(dtype, X.device, "float64"))


def _float_rows(X: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """`_merge_axes` in floats. Unlike `sum`, numpy's statistics refuse axis 0 of a 0-d array."""
    if axis is not None and X.ndim == 0:
        normalize_axis_tuple(axis, 0)
    return _merge_axes(as_floats(X), axis, keepdims)


def sum_or_prod(X: Tensor, axis: Axes, dtype: Any, keepdims: bool, how: str) -> Tensor:
    """`how` is "sum" or "prod"."""
    result = _accumulator_dtype(X, dtype)
    rows, shape = _merge_axes(unsigned_to_int64(cast(X, result)), axis, keepdims)
    return cast(getattr(rows, how)(-1).reshape(shape), result)


def cumulative(X: Tensor, axis: int | None, dtype: Any, how: str) -> Tensor:
    """`how` is "cumsum" or "cumprod"."""
    result = _accumulator_dtype(X, dtype)
    values, axis = resolve_axis(unsigned_to_int64(cast(X, result)), axis)
    return cast(getattr(values, how)(axis), result)


def mean(X: Tensor, axis: Axes, dtype: Any, keepdims: bool) -> Tensor:
    if dtype is not None and not (X := as_floats(X, dtype)).is_floating_point():
        raise NotImplementedError
    rows, shape = _float_rows(X, axis, keepdims)
    return rows.mean(-1).reshape(shape)


def variance(X: Tensor, axis: Axes, ddof: float, keepdims: bool) -> Tensor:
    rows, shape = _float_rows(X, axis, keepdims)
    squares = (rows - rows.mean(-1, keepdim=True)).square_().sum(-1)
    return squares.div_(max(rows.shape[-1] - ddof, 0)).reshape(shape)


def norm(X: Tensor, order: float | None, axis: Axes, keepdims: bool) -> Tensor:
    """Of the values along the axes, taken as one vector."""
    rows, shape = _float_rows(X, axis, keepdims)
    return torch.linalg.vector_norm(rows, 2 if order is None else order, -1).reshape(shape)


def median(X: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    rows, shape = _float_rows(X, axis, keepdims)
    size = rows.shape[-1]
    if size == 0:
        return rows.mean(-1).reshape(shape)
    middle = rows.sort().values[..., (size - 1) // 2 : size // 2 + 1].mean(-1)
    return middle.masked_fill_(rows.isnan().any(-1), math.nan).reshape(shape)


def any_or_all(X: Tensor, axis: Axes, keepdims: bool, how: str) -> Tensor:
    """`how` is "any" or "all"."""
    rows, shape = _merge_axes(cast(X, torch.bool), axis, keepdims)
    return getattr(rows, how)(-1).reshape(shape)


def min_or_max(X: Tensor, axis: Axes, keepdims: bool, how: str) -> Tensor:
    """`how` is "amax", "amin", "argmax" or "argmin"."""
    rows, shape = _merge_axes(sort_keys(X), axis, keepdims)
    if rows.shape[-1] == 0:
        raise ValueError(f"Cannot take the {how} of an empty axis: it has no identity.")
    found = getattr(rows, how)(-1).reshape(shape)
    return found if how.startswith("arg") else from_sort_keys(found, X.dtype)


def resolve_axis(X: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """X and a non-negative axis. With no axis, X is flattened."""
    if axis is None or X.ndim == 0:
        return dtypes.apply_as_signed(X, torch.flatten), normalize_axis_index(axis or 0, 1)
    return X, normalize_axis_index(axis, X.ndim)


def sort(X: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices. Ties keep their order."""
    keys, axis = resolve_axis(sort_keys(X), axis)
    values, indices = keys.sort(dim=axis, stable=True)
    return from_sort_keys(values, X.dtype), indices


def lexsort(keys: Sequence[Tensor]) -> Tensor:
    """The order by the last of some vectors, with ties broken by those before it."""
    order = torch.arange(len(keys[0]), device=keys[0].device)
    for key in map(sort_keys, keys):
        order = order[key[order].argsort(stable=True)]
    return order


def unique(X: Tensor, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor]:
    """`numpy.unique`'s index, inverse and counts, for a vector's values or a matrix's rows."""
    order = sort(X, 0)[1] if X.ndim == 1 else lexsort(X.unbind(1)[::-1])
    keys = sort_keys(X)[order]
    differs = keys[1:] != keys[:-1]
    if equal_nan:
        differs &= ~(keys[1:].isnan() & keys[:-1].isnan())
    is_new = torch.ones_like(order, dtype=torch.bool)
    is_new[1:] = differs if X.ndim == 1 else differs.any(1)
    starts = is_new.nonzero()[:, 0]
    inverse = torch.empty_like(order).scatter_(0, order, is_new.cumsum(0) - 1)
    counts = torch.cat((starts, starts.new_full((1,), len(keys)))).diff()
    return order[starts], inverse, counts


def search_sorted(ordered: Tensor, values: Tensor, right: bool) -> Tensor:
    """Where values of any shape would go in a sorted vector of the same dtype."""
    ordered, values = sort_keys(ordered).contiguous(), sort_keys(values).contiguous()
    if not ordered.is_floating_point():
        return torch.searchsorted(ordered, values, right=right)
    # NaNs sort last, and torch's binary search can't compare them.
    is_nan = ordered.isnan()
    numbers = (~is_nan).sum()
    found = torch.searchsorted(ordered.masked_fill(is_nan, math.inf), values, right=right)
    return torch.where(values.isnan(), len(ordered) if right else numbers, found.minimum(numbers))


def around(X: Tensor, decimals: int) -> Tensor:
    if X.is_floating_point():
        return X.round(decimals=decimals)
    if decimals < 0 or X.dtype == torch.bool:
        raise NotImplementedError
    return dtypes.apply_as_signed(X, torch.clone)
