"""Functions that write into their first argument."""

from typing import Any

import numpy
import torch

from .. import indexing, ufuncs
from ..array import DeviceArray, to_tensor
from ..dtypes import NUMPY_DTYPES, as_signed, from_signed
from ._registry import Registry
from .joining import as_indices, index_along_axis

REGISTRY = Registry()


def _writable_target(array: Any) -> DeviceArray:
    if not isinstance(array, DeviceArray):
        raise NotImplementedError  # A numpy array has to be edited on the host.
    array._check_writeable()
    return array


def _values(xp: Any, values: Any, target: DeviceArray, casting: Any = "unsafe") -> torch.Tensor:
    """A vector of the target's dtype, viewed as signed."""
    is_array = isinstance(values, DeviceArray | numpy.ndarray)
    if is_array and not numpy.can_cast(values.dtype, target.dtype, casting):
        raise TypeError(f"Cannot cast {values.dtype} to {target.dtype} by the rule '{casting}'.")
    return as_signed(to_tensor(values, xp.device, target._tensor.dtype)).reshape(-1)


def _flat_mask(xp: Any, mask: Any, target: DeviceArray) -> torch.Tensor:
    flat = to_tensor(mask, xp.device, torch.bool).reshape(-1)
    if len(flat) != target.size:
        raise ValueError(f"The mask has {len(flat)} values, and the array {target.size}.")
    return flat


def _write_where(target: DeviceArray, mask: torch.Tensor, values: torch.Tensor) -> None:
    """The mask and the values have an item for each element, in C order."""
    old = target.tensor
    new = torch.where(mask, values, as_signed(old).reshape(-1))
    target._assign(from_signed(new.view(old.shape), old.dtype))


def _cycled(values: torch.Tensor, count: int) -> torch.Tensor:
    return values[torch.arange(count, device=values.device) % len(values)]


@REGISTRY.add
def place(xp: Any, arr: Any, mask: Any, vals: Any) -> None:
    target = _writable_target(arr)
    chosen, values = _flat_mask(xp, mask, target), _values(xp, vals, target, "safe")
    if len(values):
        _write_where(target, chosen, values[(chosen.cumsum(0) - 1) % len(values)])
    elif chosen.any():
        raise ValueError("Cannot insert from an empty array.")


@REGISTRY.add
def putmask(xp: Any, a: Any, /, mask: Any, values: Any) -> None:
    target = _writable_target(a)
    chosen, source = _flat_mask(xp, mask, target), _values(xp, values, target, "safe")
    if len(source):
        _write_where(target, chosen, _cycled(source, target.size))


@REGISTRY.add
def put(xp: Any, a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target = _writable_target(a)
    flat_indices, values = as_indices(xp, ind, target.size, mode).ravel(), _values(xp, v, target)
    if not target.size:
        raise NotImplementedError
    if len(values):
        flat = target.flatten()
        flat[flat_indices] = from_signed(_cycled(values, flat_indices.size), flat.tensor.dtype)
        target[...] = flat.reshape(target.shape)


@REGISTRY.add
def put_along_axis(xp: Any, arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        raise NotImplementedError
    _writable_target(arr)[index_along_axis(xp, arr, indices, axis)] = values


@REGISTRY.add
def fill_diagonal(xp: Any, a: Any, val: Any, wrap: bool = False) -> None:
    target = _writable_target(a)
    if target.ndim < 2 or (target.ndim > 2 and len(set(target.shape)) > 1):
        raise ValueError(f"Expected a matrix, or axes of one length, got shape {target.shape}.")
    if wrap and target.shape[0] > target.shape[1]:
        target.flat[:: target.shape[1] + 1] = val
        return
    values, count = _values(xp, val, target), min(target.shape)
    if len(values) and count:
        step = (sum(target.strides),)
        diagonal = target._view_by_numpy(
            lambda x: numpy.lib.stride_tricks.as_strided(x, [count], step)
        )
        diagonal._assign(from_signed(_cycled(values, count), target._tensor.dtype))


@REGISTRY.add
def copyto(xp: Any, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, DeviceArray | numpy.ndarray):
        raise TypeError(f"Can only copy into an array, got {type(dst).__name__}.")
    if isinstance(dst, numpy.ndarray):
        numpy.copyto(dst, numpy.asarray(src), casting, numpy.asarray(where))
        return
    if type(src) in ufuncs.NUMBERS:  # A Python number has no dtype, so let numpy check the cast.
        number = numpy.empty((), dst.dtype)
        numpy.copyto(number, src, casting)
        src = number
    source = to_tensor(src, xp.device)
    if not numpy.can_cast(NUMPY_DTYPES[source.dtype], dst.dtype, casting):
        found = NUMPY_DTYPES[source.dtype]
        raise TypeError(f"Cannot cast {found} to {dst.dtype} by the rule '{casting}'.")
    if where is True:
        dst[...] = source
        return
    mask = to_tensor(where, xp.device)
    if mask.dtype != torch.bool:
        raise NotImplementedError
    values = _values(xp, indexing.broadcast_for_assignment(source, dst._tensor.shape), dst)
    _write_where(dst, mask.expand(dst.shape).reshape(-1), values)
