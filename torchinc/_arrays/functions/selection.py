"""Finding, comparing and cleaning values."""

import operator
from typing import Any

import numpy
import torch

from .. import reductions, ufuncs
from ..array import DeviceArray, as_result, operand, to_tensor
from ..axes import index_on_axis
from ..dtypes import apply_as_signed, as_signed, cast, sort_keys
from ._registry import Registry

REGISTRY = Registry()


@REGISTRY.add
def argwhere(xp: Any, a: Any) -> DeviceArray:
    return DeviceArray(as_signed(to_tensor(a, xp.device)).nonzero())


@REGISTRY.add
def nonzero(xp: Any, a: Any) -> tuple[DeviceArray, ...]:
    indices = argwhere(xp, a).tensor
    if indices.shape[1] == 0:
        raise ValueError("A 0-d array has no indices. Use atleast_1d first.")
    return tuple(map(DeviceArray, indices.unbind(1)))


@REGISTRY.add
def flatnonzero(xp: Any, a: Any) -> DeviceArray:
    return nonzero(xp, xp.ravel(a))[0]


@REGISTRY.add
def count_nonzero(xp: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return as_result(
        reductions.sum_or_prod(to_tensor(a, xp.device, torch.bool), axis, None, keepdims, "sum")
    )


@REGISTRY.add
def isin(
    xp: Any, element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> DeviceArray:
    given = to_tensor(element, xp.device), to_tensor(test_elements, xp.device)
    values, known = ufuncs.promoted(xp.device, *given)
    if values.is_floating_point() and not any(x.is_floating_point() for x in given):
        # uint64 and a signed type, whose negative values match nothing.
        values, known = (cast(x, torch.int64) for x in given)
        known = known[known >= 0]
    return DeviceArray(torch.isin(sort_keys(values), sort_keys(known), invert=bool(invert)))


@REGISTRY.add
def isclose(
    xp: Any, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    if numpy.ndim(rtol) or numpy.ndim(atol):
        raise NotImplementedError
    x, y, _ = ufuncs.promoted(xp.device, operand(a, xp.device), operand(b, xp.device), 1.0)
    return as_result(torch.isclose(x, y, float(rtol), float(atol), bool(equal_nan)))


@REGISTRY.add
def allclose(
    xp: Any, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(xp, a, b, rtol, atol, equal_nan).all())


@REGISTRY.add
def array_equal(xp: Any, a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    try:
        x, y = xp.asarray(a1), xp.asarray(a2)
    except ValueError:  # Ragged lists.
        return False
    if x.shape != y.shape:
        return False
    return bool(((x == y) | (xp.isnan(x) & xp.isnan(y)) if equal_nan else x == y).all())


@REGISTRY.add
def isposinf(xp: Any, x: Any, out: Any = None) -> Any:
    return as_result(as_signed(to_tensor(x, xp.device)).isposinf(), out)


@REGISTRY.add
def isneginf(xp: Any, x: Any, out: Any = None) -> Any:
    return as_result(as_signed(to_tensor(x, xp.device)).isneginf(), out)


@REGISTRY.add
def nan_to_num(
    xp: Any, x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not all(each is None or numpy.isscalar(each) for each in (nan, posinf, neginf)):
        raise NotImplementedError
    if not (copy or isinstance(x, DeviceArray)):
        raise NotImplementedError
    result = apply_as_signed(to_tensor(x, xp.device), lambda t: t.nan_to_num(nan, posinf, neginf))
    if copy:
        return as_result(result)
    as_result(result, x)
    return x if x.ndim else x[()]


@REGISTRY.add
def clip(
    xp: Any,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            raise ValueError("Give the bounds as a_min and a_max, or as min and max.")
        a_min, a_max = min, max
    a = xp.asarray(a)
    if a.dtype.kind == "f" and out is None and {type(a_min), type(a_max)} <= {int, float}:
        return as_result(a.tensor.clamp(a_min, a_max))
    if a.dtype.kind in "iu":  # Ignore a bound outside the dtype's range.
        limits = numpy.iinfo(a.dtype)
        a_min = None if type(a_min) is int and a_min <= limits.min else a_min
        a_max = None if type(a_max) is int and a_max >= limits.max else a_max
    steps = [step for step in (("maximum", a_min), ("minimum", a_max)) if step[1] is not None]
    if not steps:
        return xp.positive(a, out=out)
    bounds = [operand(bound, xp.device) for _, bound in steps]
    result, *tensors = ufuncs.promoted(xp.device, a.tensor, *bounds)
    if len(steps) == 2:
        result = ufuncs.apply("maximum", xp.device, result, tensors[0])
    return getattr(xp, steps[-1][0])(result, tensors[-1], out=out)


@REGISTRY.add
def round(xp: Any, a: Any, decimals: int = 0, out: Any = None) -> Any:
    return as_result(reductions.around(to_tensor(a, xp.device), operator.index(decimals)), out)


REGISTRY["around"] = round


@REGISTRY.add
def diff(
    xp: Any, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    a = xp.asarray(a)
    if n == 0:
        return a
    if n < 0 or a.ndim == 0:
        raise ValueError(f"Cannot take difference {n} of an array of shape {a.shape}.")
    later, earlier = (index_on_axis(axis, a.ndim, part) for part in (slice(1, None), slice(-1)))
    if prepend is not None or append is not None:
        edge = [1 if i == axis % a.ndim else size for i, size in enumerate(a.shape)]
        parts = [xp.asarray(part) for part in (prepend, a, append) if part is not None]
        a = xp.concatenate([x if x.ndim else xp.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = a[later] != a[earlier] if a.dtype == bool else a[later] - a[earlier]
    return a
