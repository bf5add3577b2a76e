"""How a backend's arrays reach the kernels, and how results come back."""

from collections.abc import Callable
from functools import reduce
from types import FunctionType
from typing import Any

import numpy
import torch
from torch import Tensor

from .._bridge import (
    Array,
    as_tensor,
    copied_tensor,
    copy_array,
    is_array,
    is_read_only,
    shared_tensor,
)
from .._device.array import DeviceArray
from .._device.dtypes import NUMPY_DTYPES, cast, implied, moved
from .._device.host import CPU, readable
from .._threads.count import adapt_once
from ..kernels.memory import raising_memory_error
from . import _checks

_USUAL_FLOATS = {torch.float32}


def scalar_if_no_axes(array: Array) -> Any:
    """As numpy's arithmetic gives it."""
    return array if array.ndim else array[()]


class Crossing:
    """Backends differ only in `xp`, `asarray`, `_device` and `_array`. These are the host's."""

    xp: Any = numpy
    _is_generic = True  # thinc's base class takes some arguments that its backends refuse.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(f"{__package__}."):
            for name, member in list(vars(cls).items()):
                if isinstance(member, FunctionType) and name[0] != "_":
                    setattr(cls, name, raising_memory_error(member))

    @property
    def _device(self) -> torch.device:
        """Where this backend's kernels run."""
        return CPU

    def _array(self, tensor: Tensor) -> Array:
        """A kernel's result as this backend's array, without a copy."""
        return tensor.numpy()

    def _tensor(self, array: Any) -> Tensor:
        """Any array as a tensor on the device, to read from."""
        adapt_once()
        device = self._device
        if device is CPU and type(array) is numpy.ndarray:
            return readable(array)
        tensor = as_tensor(array)
        return tensor if device is CPU and tensor.is_cpu else moved(tensor, device)

    def _floats(self, *arrays: Any) -> list[Tensor]:
        """Tensors of one floating type: the widest among the arrays'."""
        tensors = [self._tensor(array) for array in arrays]
        dtypes = {tensor.dtype for tensor in tensors}
        if dtypes == _USUAL_FLOATS:
            return tensors
        floating = [dtype for dtype in dtypes if dtype.is_floating_point]
        if len(dtypes) == len(floating) == 1:
            return tensors
        common = reduce(torch.promote_types, floating or [implied("float64", self._device)])
        return [cast(tensor, common) for tensor in tensors]

    def _promoted(self, *operands: Any) -> list[Tensor]:
        """Tensors of the float type that numpy would give, for what thinc leaves to numpy.

        So float32 with int64 is float64, where `_floats` keeps float32.
        """
        tensors = [self._tensor(operand) for operand in operands]
        if {tensor.dtype for tensor in tensors} == _USUAL_FLOATS:
            return tensors
        common = self._common_type(*operands)
        floating = common if common.is_floating_point else implied("float64", self._device)
        return [cast(tensor, floating) for tensor in tensors]

    def _common_type(self, *operands: Any) -> torch.dtype:
        """By numpy's rules, under which a Python number gives way to an array."""
        kinds = [x if type(x) in (int, float) else self._tensor(x).dtype for x in operands]
        if torch.bfloat16 in kinds:  # numpy has none.
            return reduce(torch.promote_types, (k for k in kinds if isinstance(k, torch.dtype)))
        return implied(numpy.result_type(*(NUMPY_DTYPES.get(k, k) for k in kinds)), self._device)

    @raising_memory_error
    def _compute(self, kernel: Callable[..., Tensor], *operands: Any, **options: Any) -> Any:
        """`_apply`, with numpy's types: its promotion, and a scalar for a result with no axes."""
        return scalar_if_no_axes(self._array(kernel(*self._promoted(*operands), **options)))

    def _ints(self, array: Any) -> Tensor:
        """Ids or keys as int64. Unsigned 64-bit keys keep their bits."""
        if type(array) is numpy.ndarray and array.dtype.kind == "i":
            return self._tensor(array.astype(numpy.int64, copy=False))  # Cheaper than in torch.
        tensor = self._tensor(array)
        if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
            raise IndexError(f"Ids must be integers, got an array of {tensor.dtype}.")
        return cast(tensor, torch.int64)

    def _ids(self, array: Any, low: int, size: int, of: str) -> tuple[Tensor, bool]:
        """Ids, checked for low <= id < size (low <= 0), and whether any may be negative."""
        ids = self._ints(array)
        if isinstance(array, DeviceArray) and array._is_known_below(size):
            return ids, False
        # The caller's own array, if that is on the host, where looking is free.
        return ids, _checks.id_range(
            array if type(array) is numpy.ndarray else ids, low, size, of
        ) < 0

    def _bounded(self, ids: Tensor, size: int) -> Array:
        """Ids that a kernel made below this size, marked so that no check has to read them."""
        array = self._array(ids)
        if isinstance(array, DeviceArray):
            array._note_bound(size)
        return array

    @raising_memory_error
    def _apply(self, kernel: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
        """Run a kernel on arrays of numbers. Gives an array, or a tuple of them."""
        result = kernel(*self._floats(*arrays), **options)
        return tuple(map(self._array, result)) if isinstance(result, tuple) else self._array(result)

    def _deliver(self, result: Tensor, into: Array | None) -> Array:
        """A kernel's result, written into the caller's array if there is one."""
        if into is None:
            return self._array(result)
        with self._editing(into) as (target,):
            target.copy_(result)
        return into

    def _overwrite(self, target: Any, result: Array) -> Array:
        """For an `inplace` that thinc ignores, and so may come with a target that can't take it."""
        fits = is_array(target) and not is_read_only(target) and target.shape == result.shape
        if fits and self._tensor(target).is_floating_point():
            return self._deliver(self._tensor(result), target)
        return result

    def _editing(self, *arrays: Array) -> "_Editing":
        """A block with tensors to change in place. The changes reach arrays of any layout."""
        return _Editing(arrays)


class _Editing:
    """A class, as a generator would double the cost of adding a small gradient."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        self._arrays = arrays
        self._copies: list[tuple[Array, Tensor]] = []

    def __enter__(self) -> list[Tensor]:
        tensors = []
        for array in self._arrays:
            tensor = shared_tensor(array)
            if tensor is None:
                if is_read_only(array):
                    raise ValueError("Cannot write in place to a read-only array.")
                tensor = copied_tensor(array)
                self._copies.append((array, tensor))
            tensors.append(tensor)
        return tensors

    def __exit__(self, error: type[BaseException] | None, *details: Any) -> None:
        for array, tensor in self._copies if error is None else ():
            copy_array(array, tensor)
