"""Reductions and running totals."""

import functools
import operator
from typing import Any

from torch import Tensor

from .. import reductions
from ..array import DeviceArray, deliver, to_tensor
from ..reductions import Axes
from ._table import Forms

FORMS = Forms()


def _without_nan(xp: Any, a: Any, filler: float | None) -> Tensor:
    X = to_tensor(a, xp.device)
    return X.masked_fill(X.isnan(), filler) if filler is not None and X.is_floating_point() else X


def _total(
    how: str,
    filler: float | None,
    xp: Any,
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    return deliver(reductions.total(_without_nan(xp, a, filler), axis, dtype, keepdims, how), out)


def _running_total(
    how: str,
    filler: float | None,
    xp: Any,
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    return deliver(reductions.running_total(_without_nan(xp, a, filler), axis, dtype, how), out)


for _how, _identity in ("sum", 0), ("prod", 1):
    for _prefix, _filler in ("", None), ("nan", _identity):
        FORMS[f"{_prefix}{_how}"] = functools.partial(_total, _how, _filler)
        FORMS[f"{_prefix}cum{_how}"] = functools.partial(_running_total, f"cum{_how}", _filler)


def _reduction(
    reduce: Any,
    how: str,
    xp: Any,
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    return deliver(reduce(to_tensor(a, xp.device), axis, keepdims, how), out)


def _position(
    how: str, xp: Any, a: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
) -> Any:
    axis = None if axis is None else operator.index(axis)
    return _reduction(reductions.extreme, how, xp, a, axis, out, keepdims)


for _how in "max", "min":
    FORMS[_how] = FORMS[f"a{_how}"] = functools.partial(_reduction, reductions.extreme, f"a{_how}")
    FORMS[f"arg{_how}"] = functools.partial(_position, f"arg{_how}")
for _how in "any", "all":
    FORMS[_how] = functools.partial(_reduction, reductions.truth, _how)


@FORMS
def ptp(xp: Any, a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    most, least = (xp.asarray(f(a, axis, keepdims=keepdims)) for f in (xp.max, xp.min))
    return xp.subtract(most, least, out=out)


@FORMS
def mean(
    xp: Any, a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return deliver(reductions.mean(to_tensor(a, xp.device), axis, dtype, keepdims), out)


@FORMS
def nanmean(
    xp: Any, a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    X = reductions.as_floats(to_tensor(a, xp.device), dtype)
    total = reductions.total(_without_nan(xp, X, 0), axis, None, keepdims, "sum")
    return deliver(total.div_(reductions.total(~X.isnan(), axis, None, keepdims, "sum")), out)


def _spread(
    root: bool,
    xp: Any,
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    X = reductions.as_floats(to_tensor(a, xp.device), dtype)
    if not X.is_floating_point():
        raise NotImplementedError
    variance = reductions.variance(X, axis, ddof, keepdims)
    return deliver(variance.sqrt() if root else variance, out)


FORMS["var"], FORMS["std"] = functools.partial(_spread, False), functools.partial(_spread, True)


@FORMS
def median(
    xp: Any,
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    return deliver(reductions.median(to_tensor(a, xp.device), axis, keepdims), out)


@FORMS
def average(
    xp: Any, a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        return mean(xp, a, axis, keepdims=keepdims)
    a, weights = xp.asarray(a), xp.asarray(weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int) or weights.shape != a.shape[axis:][:1]:
            raise NotImplementedError
        weights = weights.reshape([-1 if i == axis % a.ndim else 1 for i in range(a.ndim)])
    weighted = xp.asarray(DeviceArray(reductions.as_floats(a.tensor)) * weights)
    total = weights.astype(weighted.dtype).sum(axis, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return weighted.sum(axis, keepdims=keepdims) / total


@FORMS
def trace(
    xp: Any,
    a: Any,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    return _total("sum", None, xp, xp.diagonal(a, offset, axis1, axis2), -1, dtype, out)
