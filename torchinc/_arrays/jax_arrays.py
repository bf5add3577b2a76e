"""JAX's arrays, which are immutable, and by default have no 64-bit dtypes."""

import sys
from abc import ABC
from typing import Any

import numpy
import torch
from torch import Tensor

from ..compat import _import_extra
from . import host

_NARROWER = {torch.int64: numpy.dtype("int32"), torch.uint64: numpy.dtype("uint32")}
_SINGLE_PRECISION = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class JaxArray(ABC):  # noqa: B024
    """Acts as `jax.Array` in `isinstance` and `issubclass`, without importing JAX."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        return issubclass(kind, getattr(sys.modules.get("jax"), "Array", ()))


def is_jax_array(obj: Any) -> bool:
    return "jax" in sys.modules and isinstance(obj, JaxArray)


def require_jax() -> Any:
    return _import_extra("jax")


def has_x64() -> bool:
    return require_jax().config.jax_enable_x64


def from_tensor(tensor: Tensor) -> Any:
    """A JAX array that takes over the tensor's memory, which nothing else may write to again."""
    if not has_x64():
        if tensor.dtype in _NARROWER:
            tensor = _narrowed(tensor)
        tensor = tensor.to(_SINGLE_PRECISION.get(tensor.dtype, tensor.dtype))
    return require_jax().dlpack.from_dlpack(tensor.contiguous())


def readable(array: Any) -> Tensor:
    """A tensor that may share the array's memory: never write to it."""
    if len(array.devices()) > 1:  # DLPack can't describe a sharded or replicated array.
        array = require_jax().device_put(array, array.addressable_shards[0].device)
    return torch.from_dlpack(array)


def _narrowed(tensor: Tensor) -> Tensor:
    """As 32-bit integers, or an OverflowError. JAX would silently drop the upper bits."""
    wide = host.to_host(tensor)
    narrow = wide.astype(_NARROWER[tensor.dtype])
    if (lost := wide[narrow != wide]).size:
        raise OverflowError(
            f"{lost[0]} doesn't fit in {narrow.dtype}, and JAX has no {wide.dtype} outside its x64 "
            "mode. For 64-bit hashes or ids, set JAX_ENABLE_X64=1, or call "
            "jax.config.update('jax_enable_x64', True)."
        )
    return torch.from_numpy(narrow)


def from_host(data: Any) -> Any:
    """A copy of a numpy array, as a JAX array."""
    return from_tensor(host.copied(data))
