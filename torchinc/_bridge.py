"""Recognising arrays, and moving between numpy, cupy and torch without needless copies."""

from typing import Any, TypeAlias

import numpy
import torch
from torch import Tensor

from .compat import cupy

# An array of whichever kind the backend hands out. Callers see the shaped names in `types`.
Array: TypeAlias = Any

_XP_TYPES = (numpy.ndarray,) if cupy is None else (numpy.ndarray, cupy.ndarray)


def is_numpy_array(obj: Any) -> bool:
    return isinstance(obj, numpy.ndarray)


def is_cupy_array(obj: Any) -> bool:
    return cupy is not None and isinstance(obj, cupy.ndarray)


def is_xp_array(obj: Any) -> bool:
    """Whether this is an array of some backend."""
    return isinstance(obj, _XP_TYPES)


def is_torch_array(obj: Any) -> bool:
    return isinstance(obj, Tensor)


def is_torch_cuda_array(obj: Any) -> bool:
    return isinstance(obj, Tensor) and obj.is_cuda


def is_torch_mps_array(obj: Any) -> bool:
    return isinstance(obj, Tensor) and obj.is_mps


def is_torch_gpu_array(obj: Any) -> bool:
    return is_torch_cuda_array(obj) or is_torch_mps_array(obj)


def is_read_only(array: Array) -> bool:
    return isinstance(array, numpy.ndarray) and not array.flags.writeable


def get_array_module(arr: Array) -> Any:
    """The numpy-style namespace that goes with an array."""
    if isinstance(arr, numpy.ndarray):
        return numpy
    if is_cupy_array(arr):
        return cupy
    # Callers match on thinc's wording.
    raise ValueError(
        f"Only numpy and cupy arrays are supported, but found {type(arr)} instead. "
        "If get_array_module module wasn't called directly, this might indicate a bug in Thinc."
    )


def to_numpy(data: Any) -> Array:
    """The data on the host, sharing its memory if it is there already."""
    if isinstance(data, numpy.ndarray):
        return data
    if isinstance(data, Tensor):
        # numpy has no bfloat16, and float32 holds each of its values.
        return (data.float() if data.dtype == torch.bfloat16 else data).numpy(force=True)
    return data.get() if is_cupy_array(data) else numpy.array(data)


def copy_array(dst: Array, src: Array) -> None:
    """Write `src` into `dst`, wherever each of them lives."""
    if isinstance(dst, Tensor):
        dst.detach().copy_(as_tensor(src))
    else:
        dst[...] = cupy.asarray(src) if is_cupy_array(dst) else to_numpy(src)


def shared_tensor(array: Any) -> Tensor | None:
    """A writable tensor on the array's own memory, or None if torch can't address it."""
    if isinstance(array, numpy.ndarray):
        try:
            return torch.from_numpy(array) if array.flags.behaved else None
        except (ValueError, TypeError):  # Negative strides, foreign byte order or `ulonglong`.
            return None
    if isinstance(array, Tensor):
        return array.detach()
    # from_dlpack aborts the interpreter on negative strides, so they must never reach it.
    if is_cupy_array(array) and min(array.strides, default=0) >= 0:
        return torch.from_dlpack(array)
    return None


def as_tensor(data: Any) -> Tensor:
    """Any array as a tensor to read from. It may share read-only memory: never write to it."""
    tensor = shared_tensor(data)
    if tensor is None and is_read_only(data):
        tensor = shared_tensor(numpy.asarray(_WritableAlias(data)))
    return copied_tensor(data) if tensor is None else tensor


def copied_tensor(data: Any) -> Tensor:
    if is_cupy_array(data):
        return torch.from_dlpack(data.copy())
    array = numpy.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected an array of real numbers, got dtype {array.dtype}.")
    native = numpy.dtype(f"{array.dtype.kind}{array.dtype.itemsize}")
    return torch.from_numpy(array.astype(native, order="C").view(native))


class _WritableAlias:
    """Presents read-only memory as writable, since torch has no read-only tensors.

    Memory-mapped weights would otherwise be copied whole on every call.
    """

    def __init__(self, array: Array) -> None:
        self._owner = array
        interface = array.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}
