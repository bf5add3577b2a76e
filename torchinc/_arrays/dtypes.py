"""numpy's dtypes in torch.

torch can store uint16, uint32 and uint64, but has few operators for them. So they are handled as
the signed integers with the same bits.
"""

from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from ..kernels.devices import sent
from ..kernels.elementwise import SIGNED
from .naming import has_float64, name_of

_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 "
    "complex64 complex128"
)
NUMPY_DTYPES = {getattr(torch, name): numpy.dtype(name) for name in _NAMES.split()}
_TORCH_DTYPES = {(dtype.kind, dtype.itemsize): key for key, dtype in NUMPY_DTYPES.items()}
_SINGLE_PRECISION = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_SIGN_BIT = -(2**63)


class UnsupportedDtype(TypeError):
    """The device can't hold a result of this dtype, so the host fallback wouldn't help."""


def is_supported(dtype: numpy.dtype) -> bool:
    return (dtype.kind, dtype.itemsize) in _TORCH_DTYPES


def implied(dtype: Any, device: torch.device) -> torch.dtype:
    """The torch dtype for one that numpy chose. float64 becomes float32 if the device lacks it."""
    dtype = numpy.dtype(dtype)
    found = _TORCH_DTYPES.get((dtype.kind, dtype.itemsize))
    if found is None:
        raise UnsupportedDtype(f"Device arrays don't support dtype {dtype}.")
    if found in _SINGLE_PRECISION and not has_float64(device):
        return _SINGLE_PRECISION[found]
    return found


def requested(dtype: Any, device: torch.device, default: Any = None) -> torch.dtype:
    """The torch dtype for one that the caller named. It is an error if the device lacks it."""
    found = implied(default if dtype is None else dtype, device)
    if dtype is not None and found.itemsize != numpy.dtype(dtype).itemsize:
        raise UnsupportedDtype(f"Device '{name_of(device)}' has no float64. Ask for float32.")
    return found


def as_signed(tensor: Tensor) -> Tensor:
    """A view of uint16, uint32 or uint64 as signed. Other dtypes are left as they are."""
    signed = SIGNED.get(tensor.dtype)
    return tensor if signed is None else tensor.view(signed)


def from_signed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


def apply_as_signed(tensor: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function to the signed view. It may copy or reorder values, but not compute."""
    signed = SIGNED.get(tensor.dtype)
    return func(tensor) if signed is None else func(tensor.view(signed)).view(tensor.dtype)


def flipped(tensor: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A copy, unless there are no axes."""
    return apply_as_signed(tensor, lambda signed: signed.flip(axes)) if axes else tensor


def unsigned_to_int64(tensor: Tensor) -> Tensor:
    """uint16 and uint32 by value, and uint64 by its bits. Other dtypes are left as they are."""
    if tensor.dtype not in SIGNED:
        return tensor
    wide = as_signed(tensor).long()
    return wide if tensor.dtype == torch.uint64 else wide & (2 ** (8 * tensor.element_size()) - 1)


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype == dtype:
        return tensor
    if dtype in SIGNED and not (tensor.is_floating_point() or tensor.is_complex()):
        return unsigned_to_int64(tensor).to(SIGNED[dtype]).view(dtype)
    if tensor.dtype == torch.uint64 and (dtype.is_floating_point or dtype.is_complex):
        return tensor.to(dtype)
    return unsigned_to_int64(tensor).to(dtype)


def require_real(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        raise NotImplementedError
    return tensor


def sort_keys(tensor: Tensor) -> Tensor:
    """Values in the same order, of a type that torch can compare. `from_sort_keys` undoes it."""
    if tensor.dtype == torch.bool:
        return tensor.to(torch.uint8)
    return (
        as_signed(tensor) ^ _SIGN_BIT
        if tensor.dtype == torch.uint64
        else unsigned_to_int64(require_real(tensor))
    )


def from_sort_keys(keys: Tensor, dtype: torch.dtype) -> Tensor:
    return cast(keys ^ _SIGN_BIT if dtype == torch.uint64 else keys, dtype)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device, in single precision if that lacks double."""
    if tensor.device == device:
        return tensor
    if tensor.dtype in _SINGLE_PRECISION and not has_float64(device):
        tensor = tensor.to(_SINGLE_PRECISION[tensor.dtype])
    return apply_as_signed(tensor, lambda signed: sent(signed, device))
