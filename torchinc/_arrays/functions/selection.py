"""Finding, comparing and cleaning values."""

import operator
from typing import Any

import numpy
import torch

from .. import reductions, ufuncs
from ..array import DeviceArray, deliver, operand, to_tensor
from ..axes import on_axis
from ..dtypes import bits, cast, rearranged, sortable
from ._table import Forms

FORMS = Forms()


@FORMS
def argwhere(xp: Any, a: Any) -> DeviceArray:
    return DeviceArray(bits(to_tensor(a, xp.device)).nonzero())


@FORMS
def nonzero(xp: Any, a: Any) -> tuple[DeviceArray, ...]:
    positions = argwhere(xp, a).tensor
    if positions.shape[1] == 0:
        raise ValueError("An array with no axes has no positions. Use atleast_1d first.")
    return tuple(map(DeviceArray, positions.unbind(1)))


@FORMS
def flatnonzero(xp: Any, a: Any) -> DeviceArray:
    return nonzero(xp, xp.ravel(a))[0]


@FORMS
def count_nonzero(xp: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return deliver(
        reductions.total(to_tensor(a, xp.device, torch.bool), axis, None, keepdims, "sum")
    )


@FORMS
def isin(
    xp: Any, element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> DeviceArray:
    given = to_tensor(element, xp.device), to_tensor(test_elements, xp.device)
    values, known = ufuncs.promoted(xp.device, *given)
    if values.is_floating_point() and not any(x.is_floating_point() for x in given):
        # uint64 and a signed type, whose negative values match nothing.
        values, known = (cast(x, torch.int64) for x in given)
        known = known[known >= 0]
    return DeviceArray(torch.isin(sortable(values), sortable(known), invert=bool(invert)))


@FORMS
def isclose(
    xp: Any, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    if numpy.ndim(rtol) or numpy.ndim(atol):
        raise NotImplementedError
    x, y, _ = ufuncs.promoted(xp.device, operand(a, xp.device), operand(b, xp.device), 1.0)
    return deliver(torch.isclose(x, y, float(rtol), float(atol), bool(equal_nan)))


@FORMS
def allclose(
    xp: Any, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(xp, a, b, rtol, atol, equal_nan).all())


@FORMS
def array_equal(xp: Any, a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    try:
        x, y = xp.asarray(a1), xp.asarray(a2)
    except ValueError:  # Ragged lists.
        return False
    if x.shape != y.shape:
        return False
    return bool(((x == y) | (xp.isnan(x) & xp.isnan(y)) if equal_nan else x == y).all())


@FORMS
def isposinf(xp: Any, x: Any, out: Any = None) -> Any:
    return deliver(bits(to_tensor(x, xp.device)).isposinf(), out)


@FORMS
def isneginf(xp: Any, x: Any, out: Any = None) -> Any:
    return deliver(bits(to_tensor(x, xp.device)).isneginf(), out)


@FORMS
def nan_to_num(
    xp: Any, x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not all(each is None or numpy.isscalar(each) for each in (nan, posinf, neginf)):
        raise NotImplementedError
    if not (copy or isinstance(x, DeviceArray)):
        raise NotImplementedError
    result = rearranged(to_tensor(x, xp.device), lambda t: t.nan_to_num(nan, posinf, neginf))
    if copy:
        return deliver(result)
    deliver(result, x)
    return x if x.ndim else x[()]


@FORMS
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
        return deliver(a.tensor.clamp(a_min, a_max))
    if a.dtype.kind in "iu":  # A bound that the dtype can't reach is no bound.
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


@FORMS
def round(xp: Any, a: Any, decimals: int = 0, out: Any = None) -> Any:
    return deliver(reductions.around(to_tensor(a, xp.device), operator.index(decimals)), out)


FORMS["around"] = round


@FORMS
def diff(
    xp: Any, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    a = xp.asarray(a)
    if n == 0:
        return a
    if n < 0 or a.ndim == 0:
        raise ValueError(f"Cannot take difference {n} of an array of shape {a.shape}.")
    later, earlier = (on_axis(axis, a.ndim, part) for part in (slice(1, None), slice(-1)))
    if prepend is not None or append is not None:
        edge = [1 if i == axis % a.ndim else size for i, size in enumerate(a.shape)]
        parts = [xp.asarray(part) for part in (prepend, a, append) if part is not None]
        a = xp.concatenate([x if x.ndim else xp.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = a[later] != a[earlier] if a.dtype == bool else a[later] - a[earlier]
    return a
