"""An array's layout in memory.

torch has no negative strides and no read-only tensors, so a `Layout` holds those facts beside the
tensor. To make a view, we let numpy make it of a `LayoutProxy` with the same strides. So numpy
decides what is a view, what is a copy and what is an error.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .dtypes import NUMPY_DTYPES, requested
from .host import to_host


class Layout(NamedTuple):
    tensor: Tensor
    flips: tuple[int, ...]  # The axes on which the array is the tensor reversed.
    writeable: bool


def without_inference_mode(tensor: Tensor) -> Tensor:
    """An ordinary tensor on the memory of one from `inference_mode`, which refuses later edits."""
    with torch.inference_mode(False):
        return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor)  # type: ignore[call-overload]


def _span(shape: tuple[int, ...], strides: tuple[int, ...] | list[int]) -> int:
    """The size of the memory from the first element to the last, in elements."""
    return 1 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def _byte_strides(tensor: Tensor) -> tuple[int, ...]:
    itemsize = tensor.element_size()
    return tuple(stride * itemsize for stride in tensor.stride())


def _with_flips_and_flags(array: numpy.ndarray, layout: Layout) -> numpy.ndarray:
    array = numpy.flip(array, layout.flips) if layout.flips else array
    if not layout.writeable:
        array.flags.writeable = False
    return array


def shape_only(shape: Any) -> numpy.ndarray:
    """An array that takes no memory, on which numpy can compute a shape or raise its error."""
    return numpy.empty(shape, "V0")


def is_read_only(array: numpy.ndarray) -> bool:
    # The flag itself warns on results of `broadcast_arrays`, which numpy means to make read-only.
    return array.__array_interface__["data"][1]


def host_array(layout: Layout) -> numpy.ndarray:
    """The values, on the same memory if that is the host's."""
    return _with_flips_and_flags(to_host(layout.tensor), layout)


def addresses(layout: Layout) -> tuple[object, numpy.ndarray]:
    """An address space, and a numpy array with the elements' addresses in it. Never read it."""
    tensor = layout.tensor
    if tensor.is_cpu:
        return None, host_array(layout)
    space: object
    if tensor.is_cuda:
        space, start = tensor.device, tensor.data_ptr()
    else:  # Other devices' pointers are handles, and only offsets within one can be compared.
        space = tensor.untyped_storage()._cdata
        start = int(tensor.storage_offset()) * tensor.element_size()
    interface = {
        "version": 3,
        "data": (start + 64, True),  # numpy refuses a null pointer.
        "shape": tuple(tensor.shape),
        "strides": _byte_strides(tensor),
        "typestr": NUMPY_DTYPES[tensor.dtype].str,
    }
    return space, numpy.asarray(SimpleNamespace(__array_interface__=interface))


class LayoutProxy:
    """`array` has a layout's shape, dtype and strides, on host memory that costs nothing until
    it is touched. Its values are arbitrary, unless `values` gives them."""

    def __init__(self, layout: Layout, values: numpy.ndarray | None = None) -> None:
        self._tensor = tensor = layout.tensor
        dtype, shape = NUMPY_DTYPES[tensor.dtype], tuple(tensor.shape)
        self._memory = numpy.empty(_span(shape, tensor.stride()), dtype)
        self._start = self._memory.__array_interface__["data"][0]
        array = numpy.ndarray(shape, dtype, self._memory, 0, _byte_strides(tensor))
        if values is not None:
            array[...] = numpy.flip(values, layout.flips)
        self.array = _with_flips_and_flags(array, layout)

    def find_view(self, view: numpy.ndarray) -> Layout | None:
        """The same view of the tensor, or None if this is not a view of the proxy."""
        address, read_only = view.__array_interface__["data"]
        offset = address - self._start
        if not (view.size and 0 <= offset < self._memory.nbytes):
            return None
        flips: tuple[int, ...] = ()
        strides = []
        for axis, (size, stride) in enumerate(zip(view.shape, view.strides)):
            if size > 1 and stride % view.itemsize:
                raise ValueError(f"Strides on a device must be whole items, got {view.strides}.")
            if size > 1 and stride < 0:
                flips, offset = (*flips, axis), offset + (size - 1) * stride
            strides.append(abs(stride) // view.itemsize)
        source = self._tensor
        if view.dtype != self._memory.dtype:
            source, offset = self._view_as_dtype(view.dtype, offset, _span(view.shape, strides)), 0
        start = source.storage_offset() + offset // view.itemsize
        return Layout(source.as_strided(view.shape, strides, start), flips, not read_only)

    def _view_as_dtype(self, dtype: numpy.dtype, offset: int, count: int) -> Tensor:
        wanted = requested(dtype, self._tensor.device)
        first = self._tensor.storage_offset() * self._memory.itemsize + offset
        if first % dtype.itemsize or not dtype.isnative:
            raise ValueError(f"A device array can't be viewed as {dtype} here. Copy it first.")
        raw = self._tensor.as_strided((len(self._memory),), (1,)).view(torch.uint8)
        return raw[offset : offset + count * dtype.itemsize].view(wanted)
