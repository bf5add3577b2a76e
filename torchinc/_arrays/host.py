"""Tensors from numpy arrays, and back."""

from typing import Any

import numpy
import torch
from torch import Tensor

from .dtypes import is_supported, moved

CPU = torch.device("cpu")


class NonNumericArray(TypeError):
    """An array has a dtype that torch lacks, such as strings or objects."""


def shared(array: numpy.ndarray) -> Tensor | None:
    """A tensor on a writable array's own memory, or None if torch can't address it."""
    try:
        return torch.from_numpy(array) if array.flags.behaved else None
    except (ValueError, TypeError):  # Negative strides, foreign byte order or `ulonglong`.
        return None


def copied(data: Any) -> Tensor:
    array = numpy.asarray(data)
    if not is_supported(array.dtype):
        raise NonNumericArray(f"Expected an array of real numbers, got dtype {array.dtype}.")
    native = numpy.dtype(f"{array.dtype.kind}{array.dtype.itemsize}")
    return torch.from_numpy(array.astype(native, order="C").view(native))


def readable(array: numpy.ndarray) -> Tensor:
    """A tensor that may share read-only memory: never write to it."""
    tensor = shared(array)
    if tensor is None and not array.flags.writeable:
        tensor = shared(numpy.asarray(_WritableAlias(array)))
    return copied(array) if tensor is None else tensor


def to_host(tensor: Tensor) -> numpy.ndarray:
    """The values, sharing memory if they are on the host already."""
    if tensor.dtype == torch.bfloat16:  # numpy has none, and float32 holds each of its values.
        tensor = tensor.float()
    return moved(tensor.detach(), CPU).numpy()


class _WritableAlias:
    """Presents read-only memory as writable, since torch has no read-only tensors.

    Memory-mapped weights would otherwise be copied whole on every call, or torch would warn
    (pytorch/pytorch#178261).
    """

    def __init__(self, array: numpy.ndarray) -> None:
        self._owner = array
        interface = array.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}
