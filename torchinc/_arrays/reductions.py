"""numpy's functions that work along axes, with its dtypes, ties and errors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import dtypes
from .axes import normalize_axis_index, normalize_axis_tuple
from .dtypes import NUMPY_DTYPES, cast, real_only, sortable, unsortable, widened

Axes = int | tuple[int, ...] | None


def _folded(X: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """X with the axes merged into a last one, and the shape of its reduction.

    torch takes no axes to mean all of them, and some of its reductions take only one.
    """
    if axis is None or (X.ndim == 0 and axis in (0, -1)):
        return dtypes.rearranged(X, torch.flatten), [1] * X.ndim if keepdims else []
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
    folded = dtypes.rearranged(X, lambda t: t.permute([*others, *axes]).reshape([*kept, size]))
    return folded, [1 if i in axes else n for i, n in enumerate(X.shape)] if keepdims else kept


def _total_dtype(X: Tensor, dtype: Any) -> torch.dtype:
    real_only(X)
    if dtype is not None:
        return dtypes.requested(dtype, X.device)
    return {"f": X.dtype, "u": torch.uint64}.get(NUMPY_DTYPES[X.dtype].kind, torch.int64)


def as_floats(X: Tensor, dtype: Any = None) -> Tensor:
    if dtype is None and X.is_floating_point():
        return X
    return cast(real_only(X), dtypes.requested(dtype, X.device, "float64"))


def _float_rows(X: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """Unlike a sum, a statistic takes no axis 0 of an array with no axes."""
    if axis is not None and X.ndim == 0:
        normalize_axis_tuple(axis, 0)
    return _folded(as_floats(X), axis, keepdims)


def total(X: Tensor, axis: Axes, dtype: Any, keepdims: bool, how: str) -> Tensor:
    """`how` is "sum" or "prod"."""
    result = _total_dtype(X, dtype)
    rows, shape = _folded(widened(cast(X, result)), axis, keepdims)
    return cast(getattr(rows, how)(-1).reshape(shape), result)


def running_total(X: Tensor, axis: int | None, dtype: Any, how: str) -> Tensor:
    """`how` is "cumsum" or "cumprod"."""
    result = _total_dtype(X, dtype)
    values, axis = along(widened(cast(X, result)), axis)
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
    if axis is None or X.ndim == 0:
        return dtypes.rearranged(X, torch.flatten), normalize_axis_index(axis or 0, 1)
    return X, normalize_axis_index(axis, X.ndim)


def sort(X: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """The sorted values and their positions. Ties keep their order."""
    keys, axis = along(sortable(X), axis)
    values, positions = keys.sort(dim=axis, stable=True)
    return unsortable(values, X.dtype), positions


def lexsort(keys: Sequence[Tensor]) -> Tensor:
    """The order by the last of some vectors, with ties broken by those before it."""
    order = torch.arange(len(keys[0]), device=keys[0].device)
    for key in map(sortable, keys):
        order = order[key[order].argsort(stable=True)]
    return order


def distinct(X: Tensor, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor]:
    """For a vector's distinct values or a matrix's distinct rows, in sorted order: their first
    positions, the place of each item among them, and their counts."""
    order = sort(X, 0)[1] if X.ndim == 1 else lexsort(X.unbind(1)[::-1])
    keys = sortable(X)[order]
    differs = keys[1:] != keys[:-1]
    if equal_nan:
        differs &= ~(keys[1:].isnan() & keys[:-1].isnan())
    is_new = torch.ones_like(order, dtype=torch.bool)
    is_new[1:] = differs if X.ndim == 1 else differs.any(1)
    starts = is_new.nonzero()[:, 0]
    places = torch.empty_like(order).scatter_(0, order, is_new.cumsum(0) - 1)
    counts = torch.cat((starts, starts.new_full((1,), len(keys)))).diff()
    return order[starts], places, counts


def search_sorted(ordered: Tensor, values: Tensor, right: bool) -> Tensor:
    """Where values of any shape would go in a sorted vector of the same dtype."""
    ordered, values = sortable(ordered).contiguous(), sortable(values).contiguous()
    if not ordered.is_floating_point():
        return torch.searchsorted(ordered, values, right=right)
    # NaNs sort last, where torch's search would lose its way among them.
    is_nan = ordered.isnan()
    numbers = (~is_nan).sum()
    found = torch.searchsorted(ordered.masked_fill(is_nan, math.inf), values, right=right)
    return torch.where(values.isnan(), len(ordered) if right else numbers, found.minimum(numbers))


def around(X: Tensor, decimals: int) -> Tensor:
    if X.is_floating_point():
        return X.round(decimals=decimals)
    if decimals < 0 or X.dtype == torch.bool:
        raise NotImplementedError
    return dtypes.rearranged(X, torch.clone)
