"""Allocating arrays, and converting other data to them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from .. import dtypes, host
from ..array import DeviceArray
from ..axes import order_letter
from ..dtypes import NUMPY_DTYPES, cast, from_signed, moved
from ..layout import shape_only
from ..lookup import find_device
from ..naming import name_of
from ._registry import Registry

REGISTRY = Registry()
_ID_TYPES = torch.int32, torch.int64
CONVERSIONS = {"array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"}


def _check_device(xp: Any, device: Any) -> None:
    if device is not None and find_device(device) != xp.device:
        raise ValueError(f"This namespace makes arrays on '{name_of(xp.device)}', not '{device}'.")


def _to_device_array(xp: Any, a: Any, dtype: Any) -> tuple[DeviceArray, bool]:
    """The data on the device, and whether it may share the caller's memory."""
    wanted = None if dtype is None else dtypes.requested(dtype, xp.device)
    if isinstance(a, DeviceArray) and a.device == xp.device:
        result = a if wanted is None or wanted == a._tensor.dtype else a.astype(dtype)
        return result, result is a
    if isinstance(a, list | tuple) and a and all(isinstance(x, DeviceArray) for x in a):
        return _to_device_array(xp, xp.stack(a), dtype)[0], False
    source: Tensor | None
    if isinstance(a, DeviceArray | Tensor):
        # `.data` has its own version counter, so autograd won't object to edits in place.
        source = a.tensor if isinstance(a, DeviceArray) else a.data
        tensor = source.float() if source.dtype == torch.bfloat16 else source
    else:
        # numpy can also parse strings and objects, if it is told the dtype.
        is_usable = isinstance(a, numpy.ndarray) and (dtype is None or dtypes.is_supported(a.dtype))
        array = a if is_usable else numpy.array(a, dtype)
        shared = host.shared(array)
        tensor = host.copied(array) if shared is None else shared
        source = shared if is_usable else None
    if tensor.dtype not in NUMPY_DTYPES:
        raise TypeError(f"Device arrays don't support dtype {tensor.dtype}.")
    tensor = tensor if wanted is None else cast(tensor, wanted)
    result = DeviceArray(placed := moved(tensor, xp.device))
    if tensor.is_cpu and not placed.is_cpu and tensor.dtype in _ID_TYPES and tensor.numel():
        result._note_range(*map(int, tensor.aminmax()))  # This is cheap on the host.
    return result, placed is source


@REGISTRY.add
def asarray(
    xp: Any,
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
) -> DeviceArray:
    """Shares memory wherever it can, with host arrays too if the device is the CPU."""
    _check_device(xp, device)
    result, is_shared = _to_device_array(xp, a, dtype)
    if order is None and copy is None:
        return result
    order = order_letter(order, "CFAK", "K")
    if (copy and is_shared) or (order in "CF" and not result._in_order(order)._is_contiguous):
        result, is_shared = result.copy(order), False
    if copy is False and not is_shared:
        raise ValueError("Unable to avoid a copy while making this array.")
    return result


REGISTRY["asanyarray"] = asarray


@REGISTRY.add
def array(
    xp: Any,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> DeviceArray:
    result = asarray(xp, object, dtype, order, copy=copy)
    return result[(*[None] * (ndmin - result.ndim), ...)] if ndmin > result.ndim else result


@REGISTRY.add
def ascontiguousarray(xp: Any, a: Any, dtype: Any = None) -> DeviceArray:
    return array(xp, a, dtype, copy=None, order="C", ndmin=1)


@REGISTRY.add
def asfortranarray(xp: Any, a: Any, dtype: Any = None) -> DeviceArray:
    return array(xp, a, dtype, copy=None, order="F", ndmin=1)


@REGISTRY.add
def copy(xp: Any, a: Any, order: str = "K", subok: bool = False) -> DeviceArray:
    return asarray(xp, a).copy(order)


@REGISTRY.add
def astype(xp: Any, x: Any, dtype: Any, /, *, copy: bool = True) -> DeviceArray:
    return asarray(xp, x).astype(dtype, copy=copy)


@REGISTRY.add
def from_dlpack(xp: Any, x: Any, /) -> DeviceArray:
    if isinstance(x, DeviceArray | Tensor | numpy.ndarray):
        return asarray(xp, x)
    return asarray(xp, torch.from_dlpack(x))


def _sizes(shape: Any) -> tuple[int, ...]:
    if type(shape) is tuple and all(type(size) is int and size >= 0 for size in shape):
        return shape
    if isinstance(shape, DeviceArray):
        shape = shape.get()
    return shape_only(shape).shape


def _allocate(
    factory: Callable[..., Tensor],
    xp: Any,
    shape: Any,
    dtype: Any = None,
    order: str | None = "C",
    *,
    device: Any = None,
) -> DeviceArray:
    _check_device(xp, device)
    wanted, sizes = dtypes.requested(dtype, xp.device, "float64"), _sizes(shape)
    if order != "C" and order_letter(order, "CF") == "F":
        return DeviceArray(_allocate(factory, xp, sizes[::-1], dtype).T.tensor)
    signed = dtypes.SIGNED.get(wanted, wanted)
    return DeviceArray(from_signed(factory(sizes, dtype=signed, device=xp.device), wanted))


def _allocate_like(
    factory: Callable[..., Tensor],
    xp: Any,
    a: Any,
    dtype: Any = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> DeviceArray:
    like = asarray(xp, a)
    sizes = like.shape if shape is None else _sizes(shape)
    dtype = like.dtype if dtype is None else dtype
    if len(sizes) != like.ndim:
        is_fortran = order == "F" or (order == "A" and like.flags.fnc)
        return _allocate(factory, xp, sizes, dtype, "F" if is_fortran else "C", device=device)
    axes = like._axes_in(order, "K")
    result = _allocate(factory, xp, tuple(sizes[axis] for axis in axes), dtype, device=device)
    if axes == sorted(axes):
        return result
    return DeviceArray(result.tensor.movedim(tuple(range(len(axes))), tuple(axes)))


for _name in "empty", "zeros", "ones":
    REGISTRY[_name] = functools.partial(_allocate, getattr(torch, _name))
    REGISTRY[f"{_name}_like"] = functools.partial(_allocate_like, getattr(torch, _name))


@REGISTRY.add
def empty_like(xp: Any, prototype: Any, *args: Any, **options: Any) -> DeviceArray:
    return _allocate_like(torch.empty, xp, prototype, *args, **options)


@REGISTRY.add
def full(
    xp: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> DeviceArray:
    dtype = asarray(xp, fill_value).dtype if dtype is None else dtype
    result = _allocate(torch.empty, xp, shape, dtype, order, device=device)
    result.fill(fill_value)
    return result


@REGISTRY.add
def full_like(xp: Any, a: Any, fill_value: Any, *args: Any, **options: Any) -> DeviceArray:
    result = _allocate_like(torch.empty, xp, a, *args, **options)
    result.fill(fill_value)
    return result
