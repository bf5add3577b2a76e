"""Recognising arrays, and moving between numpy, cupy and torch without needless copies."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy
import torch
from torch import Tensor

from ..compat import cupy
from . import host, jax_arrays
from .array import DeviceArray
from .jax_arrays import JaxArray, is_jax_array, require_jax
from .namespace import namespace_for

# An array of whichever kind the backend hands out. Callers see the shaped names in `types`.
Array: TypeAlias = Any

_namespaces: dict[type, Callable[[Array], Any]] = {}
_xp_types: tuple[type, ...] = ()
_DLPACK_CPU = 1


def register_array_kind(kind: type, namespace_of: Callable[[Array], Any]) -> None:
    """Have a backend's arrays recognised, with the numpy-style namespace that goes with one."""
    global _xp_types
    _namespaces[kind] = namespace_of
    _xp_types = tuple(_namespaces)


register_array_kind(numpy.ndarray, lambda array: numpy)
register_array_kind(DeviceArray, lambda array: namespace_for(array.device))
register_array_kind(JaxArray, lambda array: require_jax().numpy)
if cupy is not None:
    register_array_kind(cupy.ndarray, lambda array: cupy)


def is_numpy_array(obj: Any) -> bool:
    return isinstance(obj, numpy.ndarray)


def is_cupy_array(obj: Any) -> bool:
    return cupy is not None and isinstance(obj, cupy.ndarray)


def is_xp_array(obj: Any) -> bool:
    """Whether this is an array of some backend."""
    return isinstance(obj, _xp_types)


def is_torch_array(obj: Any) -> bool:
    return isinstance(obj, Tensor)


def is_array(obj: Any) -> bool:
    """Whether this is an array of some backend, or a tensor."""
    return is_xp_array(obj) or is_torch_array(obj)


def is_torch_cuda_array(obj: Any) -> bool:
    return isinstance(obj, Tensor) and obj.is_cuda


def is_torch_mps_array(obj: Any) -> bool:
    return isinstance(obj, Tensor) and obj.is_mps


def is_torch_gpu_array(obj: Any) -> bool:
    return is_torch_cuda_array(obj) or is_torch_mps_array(obj)


def is_read_only(array: Array) -> bool:
    return isinstance(array, numpy.ndarray) and not array.flags.writeable


def is_immutable(array: Array) -> bool:
    """Whether its library has no writes at all, so that each in-place operation gives a new one."""
    return is_jax_array(array)


def get_array_module(arr: Array) -> Any:
    """The numpy-style namespace that goes with an array."""
    for kind, namespace_of in _namespaces.items():
        if isinstance(arr, kind):
            return namespace_of(arr)
    if isinstance(arr, Tensor):
        return namespace_for(arr.device)
    # Callers match on thinc's wording.
    raise ValueError(
        f"Only numpy and cupy arrays are supported, but found {type(arr)} instead. "
        "If get_array_module module wasn't called directly, this might indicate a bug in Thinc."
    )


def to_numpy(data: Any) -> Array:
    """The data on the host, sharing its memory if it is there already."""
    if isinstance(data, numpy.ndarray):
        return data
    if is_cupy_array(data):
        return data.get()
    return host.to_host(writable_tensor(data)) if has_dlpack(data) else numpy.array(data)


def has_dlpack(obj: Any) -> bool:
    return hasattr(type(obj), "__dlpack__")


def copy_array(dst: Array, src: Array) -> None:
    """Write `src` into `dst`, wherever each of them lives."""
    if isinstance(dst, Tensor):
        dst.detach().copy_(as_tensor(src))
    elif isinstance(dst, numpy.ndarray):
        dst[...] = to_numpy(src)
    elif isinstance(dst, DeviceArray):
        dst[...] = namespace_for(dst.device).asarray(as_tensor(src))
    elif is_jax_array(dst):
        raise TypeError("Cannot write in place to a JAX array, which is immutable.")
    else:
        dst[...] = cupy.asarray(src if is_cupy_array(src) else to_numpy(src))


def shared_tensor(array: Any) -> Tensor | None:
    """A writable tensor on the array's own memory, or None if torch can't address it."""
    if isinstance(array, numpy.ndarray):
        return host.shared(array)
    if isinstance(array, DeviceArray):
        return array._writable_tensor
    if isinstance(array, Tensor):
        return array.detach()
    if not has_dlpack(array) or is_jax_array(array):
        return None
    # torch.from_dlpack aborts the interpreter on negative strides (pytorch/pytorch#188023).
    if array.__dlpack_device__()[0] == _DLPACK_CPU:
        return host.shared(numpy.from_dlpack(array))
    # This tells the producer torch's current stream, which it makes wait for its pending work.
    return torch.from_dlpack(array) if min(getattr(array, "strides", ()), default=0) >= 0 else None


def synchronize_after_write(array: Any, tensor: Tensor) -> None:
    """After torch has edited an array's memory, have the array's own library wait for that."""
    if is_cupy_array(array):
        cupy.from_dlpack(tensor)  # cupy names its current stream, and torch makes that one wait.


def copied_tensor(data: Any) -> Tensor:
    if isinstance(data, DeviceArray):
        return data.copy().tensor
    if isinstance(data, numpy.ndarray) or not has_dlpack(data):
        return host.copied(data)
    if is_jax_array(data):
        return jax_arrays.readable(data).clone()
    on_host = data.__dlpack_device__()[0] == _DLPACK_CPU
    return host.copied(numpy.from_dlpack(data)) if on_host else torch.from_dlpack(data.copy())


def writable_tensor(data: Any) -> Tensor:
    """Any array as a tensor, on the same memory if that is possible and safe to write to."""
    tensor = shared_tensor(data)
    return copied_tensor(data) if tensor is None else tensor


def as_tensor(data: Any) -> Tensor:
    """Any array as a tensor to read from. It may share read-only memory: never write to it."""
    return host.readable(data) if isinstance(data, numpy.ndarray) else writable_tensor(data)
