"""Reductions, and cumulative sums and products."""

import functools
import operator
from typing import Any

from torch import Tensor

from .. import reductions
from ..array import DeviceArray, as_result, to_tensor
from ..reductions import Axes
from ._registry import Registry

REGISTRY = Registry()


def _without_nan(xp: Any, a: Any, nan_value: float | None) -> Tensor:
    X = to_tensor(a, xp.device)
    return (
        X.masked_fill(X.isnan(), nan_value)
        if nan_value is not None and X.is_floating_point()
        else X
    )


def _sum_or_prod(
    how: str,
    nan_value: float | None,
    xp: Any,
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    return as_result(
        reductions.sum_or_prod(_without_nan(xp, a, nan_value), axis, dtype, keepdims, how), out
    )


def _cumulative(
    how: str,
    nan_value: float | None,
    xp: Any,
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    return as_result(reductions.cumulative(_without_nan(xp, a, nan_value), axis, dtype, how), out)


for _how, _identity in ("sum", 0), ("prod", 1):
    for _prefix, _nan_value in ("", None), ("nan", _identity):
        REGISTRY[f"{_prefix}{_how}"] = functools.partial(_sum_or_prod, _how, _nan_value)
        REGISTRY[f"{_prefix}cum{_how}"] = functools.partial(_cumulative, f"cum{_how}", _nan_value)


def _reduction(
    reduce: Any,
    how: str,
    xp: Any,
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    return as_result(reduce(to_tensor(a, xp.device), axis, keepdims, how), out)


def _arg_reduction(
    how: str, xp: Any, a: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
) -> Any:
    axis = None if axis is None else operator.index(axis)
    return _reduction(reductions.min_or_max, how, xp, a, axis, out, keepdims)


for _how in "max", "min":
    REGISTRY[_how] = REGISTRY[f"a{_how}"] = functools.partial(
        _reduction, reductions.min_or_max, f"a{_how}"
    )
    REGISTRY[f"arg{_how}"] = functools.partial(_arg_reduction, f"arg{_how}")
for _how in "any", "all":
    REGISTRY[_how] = functools.partial(_reduction, reductions.any_or_all, _how)


@REGISTRY.add
def ptp(xp: Any, a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    largest, smallest = (xp.asarray(f(a, axis, keepdims=keepdims)) for f in (xp.max, xp.min))
    return xp.subtract(largest, smallest, out=out)


@REGISTRY.add
def mean(
    xp: Any, a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return as_result(reductions.mean(to_tensor(a, xp.device), axis, dtype, keepdims), out)


@REGISTRY.add
def nanmean(
    xp: Any, a: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    X = reductions.as_floats(to_tensor(a, xp.device), dtype)
    total = reductions.sum_or_prod(_without_nan(xp, X, 0), axis, None, keepdims, "sum")
    return as_result(
        total.div_(reductions.sum_or_prod(~X.isnan(), axis, None, keepdims, "sum")), out
    )


def _var_or_std(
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
    return as_result(variance.sqrt() if root else variance, out)


REGISTRY["var"], REGISTRY["std"] = (
    functools.partial(_var_or_std, False),
    functools.partial(_var_or_std, True),
)


@REGISTRY.add
def median(
    xp: Any,
    a: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    return as_result(reductions.median(to_tensor(a, xp.device), axis, keepdims), out)


@REGISTRY.add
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


@REGISTRY.add
def trace(
    xp: Any,
    a: Any,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    return _sum_or_prod("sum", None, xp, xp.diagonal(a, offset, axis1, axis2), -1, dtype, out)
