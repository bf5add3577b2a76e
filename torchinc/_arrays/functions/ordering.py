"""Sorting, searching and counting. Every sort is stable, and a partition is a full sort."""

import operator
from typing import Any

import numpy
import torch
from torch import Tensor

from .. import dtypes, reductions, ufuncs
from ..array import DeviceArray, as_result, to_tensor
from ..axes import normalize_axis_index
from ..dtypes import apply_as_signed, cast
from ._registry import Registry

REGISTRY = Registry()


def _sorted(xp: Any, a: Any, axis: int | None, kind: Any, order: Any) -> tuple[Tensor, Tensor]:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable") or order is not None:
        raise NotImplementedError
    return reductions.sort(to_tensor(a, xp.device), axis)


@REGISTRY.add
def sort(
    xp: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> DeviceArray:
    a = xp.asarray(a)
    axis = None if axis is None else normalize_axis_index(axis, a.ndim)
    return DeviceArray(_sorted(xp, a, axis, kind, order)[0])


@REGISTRY.add
def argsort(
    xp: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> DeviceArray:
    return DeviceArray(_sorted(xp, a, axis, kind, order)[1])


def _check_kth(a: DeviceArray, kth: Any, axis: int | None, kind: str, order: Any) -> None:
    size = a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)]
    kths = numpy.asarray(kth)
    if kind != "introselect" or order is not None or kths.dtype.kind not in "iu":
        raise NotImplementedError
    if a.size and ((kths < -size) | (kths >= size)).any():
        raise ValueError(f"kth(={kth}) out of bounds ({size})")


@REGISTRY.add
def partition(
    xp: Any, a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> DeviceArray:
    _check_kth(a := xp.asarray(a), kth, axis, kind, order)
    return sort(xp, a, axis)


@REGISTRY.add
def argpartition(
    xp: Any, a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> DeviceArray:
    _check_kth(a := xp.asarray(a), kth, axis, kind, order)
    return argsort(xp, a, axis)


@REGISTRY.add
def lexsort(xp: Any, keys: Any, axis: int = -1) -> DeviceArray:
    rows = [to_tensor(key, xp.device) for key in keys]
    if {row.ndim for row in rows} != {1} or len(set(map(len, rows))) > 1 or axis not in (0, -1):
        raise NotImplementedError
    return DeviceArray(reductions.lexsort(rows))


@REGISTRY.add
def searchsorted(xp: Any, a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    ordered = xp.asarray(a)
    if ordered.ndim != 1 or side not in ("left", "right"):
        raise NotImplementedError
    ordered = ordered if sorter is None else ordered.take(sorter)
    tensors = ufuncs.promoted(xp.device, ordered.tensor, to_tensor(v, xp.device))
    return as_result(reductions.search_sorted(tensors[0], tensors[1], side == "right"))


@REGISTRY.add
def unique(
    xp: Any,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    X = to_tensor(ar, xp.device)
    axis = None if axis is None else normalize_axis_index(axis, X.ndim)
    if axis is not None and X.ndim > 1:
        if not X.numel():
            raise NotImplementedError
        rows = apply_as_signed(X, lambda t: t.movedim(axis, 0).flatten(1))
        first, inverse, counts = reductions.unique(rows, equal_nan=False)
        values = apply_as_signed(X, lambda t: t.index_select(axis, first))
    else:
        flat = apply_as_signed(X, torch.flatten)
        first, inverse, counts = reductions.unique(flat, equal_nan)
        values, inverse = apply_as_signed(flat, lambda t: t[first]), inverse.reshape(X.shape)
    extras = zip((first, inverse, counts), (return_index, return_inverse, return_counts))
    wanted = [DeviceArray(extra) for extra, is_wanted in extras if is_wanted]
    return (DeviceArray(values), *wanted) if wanted else DeviceArray(values)


@REGISTRY.add
def union1d(xp: Any, ar1: Any, ar2: Any) -> DeviceArray:
    return unique(xp, xp.concatenate((ar1, ar2), None))


@REGISTRY.add
def setdiff1d(xp: Any, ar1: Any, ar2: Any, assume_unique: bool = False) -> DeviceArray:
    values = xp.ravel(ar1) if assume_unique else unique(xp, ar1)
    return values[xp.isin(values, ar2, invert=True)]


@REGISTRY.add
def intersect1d(xp: Any, ar1: Any, ar2: Any, assume_unique: bool = False) -> DeviceArray:
    both = sort(xp, xp.concatenate((unique(xp, ar1), unique(xp, ar2))))
    return both[1:][both[1:] == both[:-1]]


@REGISTRY.add
def bincount(xp: Any, x: Any, /, weights: Any = None, minlength: int = 0) -> DeviceArray:
    bins = to_tensor(x, xp.device)
    if bins.is_floating_point() or bins.ndim != 1:
        raise NotImplementedError
    wide = dtypes.implied("float64", xp.device)
    amounts = None if weights is None else to_tensor(weights, xp.device, wide)
    counts = torch.bincount(cast(bins, torch.int64), amounts, operator.index(minlength))
    return DeviceArray(counts)
