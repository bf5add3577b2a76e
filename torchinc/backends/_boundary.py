"""How a backend's arrays reach the kernels, and how results come back."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import attrgetter, getitem
from typing import Any

import numpy
import torch
from torch import Tensor

from .._arrays import jax_arrays
from .._arrays.array import DeviceArray
from .._arrays.bridge import (
    Array,
    as_tensor,
    copied_tensor,
    copy_array,
    is_array,
    is_read_only,
    shared_tensor,
    synchronize_after_write,
    to_numpy,
)
from .._arrays.dtypes import NUMPY_DTYPES, cast, implied, moved
from .._arrays.host import CPU, readable, shared
from .._arrays.jax_arrays import from_tensor, is_jax_array
from .._startup.threads.count import before_computing
from ..compat import cupy
from ..kernels.cores import on_enough_cores
from ..kernels.memory import raising_memory_error
from ..kernels.tuning import PRODUCTS_PER_VALUE
from ..types import Padded
from . import _checks

_NDARRAY, _FLOAT32 = numpy.ndarray, torch.float32


def scalar_if_no_axes(array: Array) -> Any:
    """As numpy's arithmetic gives it."""
    return array if array.ndim else array[()]


def _run(kernel: Callable[..., Any], tensors: Sequence[Tensor], options: dict[str, Any]) -> Any:
    """Call a kernel whose cost goes by the size of its largest argument."""
    if torch.get_num_threads() <= 2:  # Nothing to choose, and small calls are many.
        return kernel(*tensors, **options)
    products = max(map(Tensor.numel, tensors), default=0) * PRODUCTS_PER_VALUE
    return on_enough_cores(products, lambda: kernel(*tensors, **options))


class Boundary:
    """Turns any array into a tensor on one device, and results into one kind of array."""

    take: Any = getitem  # `array[index]`, by numpy's rules.

    def __init__(self, device: torch.device, wrap: Callable[[Tensor], Array]) -> None:
        self.device, self._wrap = device, wrap

    def array(self, tensor: Tensor, below: int | None = None) -> Array:
        """A kernel's result as the backend's array, without a copy.

        below: a bound on ids, which spares later checks from reading them off the device.
        """
        array = self._wrap(tensor)
        if below is not None and isinstance(array, DeviceArray):
            array._note_range(0, below - 1)
        return array

    def tensor(self, array: Any) -> Tensor:
        """Any array as a tensor on the device, to read from."""
        before_computing()
        device = self.device
        if device is CPU and type(array) is numpy.ndarray:
            return readable(array)
        tensor = as_tensor(array)
        return tensor if device is CPU and tensor.is_cpu else moved(tensor, device)

    def _tensors(self, arrays: Sequence[Any]) -> tuple[list[Tensor], bool]:
        """`tensor` for each, and whether all are float32. Most of a small call's time goes here."""
        before_computing()
        tensors, are_float32, is_host = [], True, self.device is CPU
        for array in arrays:
            tensor = readable(array) if is_host and type(array) is _NDARRAY else self.tensor(array)
            are_float32 &= tensor.dtype is _FLOAT32
            tensors.append(tensor)
        return tensors, are_float32

    def floats(self, *arrays: Any) -> list[Tensor]:
        """Tensors of one floating type: the widest among the arrays'."""
        tensors, are_float32 = self._tensors(arrays)
        if are_float32:
            return tensors
        dtypes = {tensor.dtype for tensor in tensors}
        floating = [dtype for dtype in dtypes if dtype.is_floating_point]
        if len(dtypes) == len(floating) == 1:
            return tensors
        common = reduce(torch.promote_types, floating or [implied("float64", self.device)])
        return [cast(tensor, common) for tensor in tensors]

    def promoted(self, *operands: Any) -> list[Tensor]:
        """Tensors of the float type that numpy would give, for what thinc leaves to numpy.

        So float32 with int64 is float64, where `floats` keeps float32.
        """
        tensors, are_float32 = self._tensors(operands)
        if are_float32:
            return tensors
        common = self.common_type(*operands)
        floating = common if common.is_floating_point else implied("float64", self.device)
        return [cast(tensor, floating) for tensor in tensors]

    def common_type(self, *operands: Any) -> torch.dtype:
        """By numpy's rules, under which a Python number gives way to an array."""
        kinds = [x if type(x) in (int, float) else self.tensor(x).dtype for x in operands]
        if torch.bfloat16 in kinds:  # numpy has none.
            return reduce(torch.promote_types, (k for k in kinds if isinstance(k, torch.dtype)))
        in_numpy = (NUMPY_DTYPES[k] if isinstance(k, torch.dtype) else k for k in kinds)
        return implied(numpy.result_type(*in_numpy), self.device)

    @raising_memory_error
    def compute(self, kernel: Callable[..., Tensor], *operands: Any, **options: Any) -> Any:
        """`call`, with numpy's types: its promotion, and a scalar for a result with no axes."""
        return scalar_if_no_axes(self.array(_run(kernel, self.promoted(*operands), options)))

    def ints(self, array: Any) -> Tensor:
        """Ids or keys as int64. Unsigned 64-bit keys keep their bits."""
        if type(array) is numpy.ndarray and array.dtype.kind == "i":
            return self.tensor(array.astype(numpy.int64, copy=False))  # Cheaper than in torch.
        tensor = self.tensor(array)
        if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
            raise IndexError(f"Ids must be integers, got an array of {tensor.dtype}.")
        return cast(tensor, torch.int64)

    def checked_ids(self, array: Any, low: int, size: int, of: str) -> tuple[Tensor, bool]:
        """Ids, checked for low <= id < size (low <= 0), and whether any may be negative."""
        ids = self.ints(array)
        known = array._known_range if isinstance(array, DeviceArray) else None
        if known is not None and low <= known[0] and known[1] < size:
            return ids, known[0] < 0
        # The caller's own array, if that is on the host, where looking is free.
        return ids, _checks.id_range(
            array if type(array) is numpy.ndarray else ids, low, size, of
        ) < 0

    def keys(self, keys: Array) -> Tensor:
        """A vector of 64-bit keys."""
        if isinstance(keys, list | tuple):  # numpy would make floats of mixed large and small ints.
            keys = numpy.array(keys, dtype="uint64")
        _checks.rank("keys", keys, 1)
        return self.ints(keys)

    @raising_memory_error
    def call(self, kernel: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
        """Run a kernel on arrays of numbers. Gives an array, or a tuple of them."""
        result = _run(kernel, self.floats(*arrays), options)
        return tuple(map(self.array, result)) if isinstance(result, tuple) else self.array(result)

    def with_numpy_indexing(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function that indexes its arrays by numpy's rules, or writes to those it makes."""
        return func(*args, **kwargs)

    def whole_if_given(self, result: Array, *arrays: Array) -> Array:
        """For operations that take whole numbers to whole numbers, which thinc keeps so."""
        if result.dtype.char != "d":
            return result
        common = self.common_type(*arrays)
        return result if common.is_floating_point else result.astype(NUMPY_DTYPES[common])

    def deliver(self, result: Tensor, into: Array | None) -> Array:
        """A kernel's result, written into the caller's array if there is one. JAX's is replaced."""
        if into is None:
            return self.array(result)
        with (edit := self.replacing(into)) as (target,):
            target.copy_(result)
        return edit.kept[0]

    def overwrite(self, target: Any, result: Array) -> Array:
        """For an `inplace` that thinc ignores, and so may come with a target that can't take it."""
        fits = is_array(target) and not is_read_only(target) and target.shape == result.shape
        if fits and self.tensor(target).is_floating_point():
            return self.deliver(self.tensor(result), target)
        return result

    @raising_memory_error
    def update(self, arrays: Sequence[Array], func: Callable[..., Any]) -> list[Array]:
        """Have `func(*tensors)` change the arrays in place. Gives the arrays to keep from now on.

        Those that can't be written to are replaced by copies.
        """
        is_plain = len(arrays) == 1 and type(arrays[0]) is _NDARRAY
        if is_plain and (tensor := shared(arrays[0])) is not None:  # As for each small gradient.
            _run(func, [tensor], {})
            return [arrays[0]]
        kept = [array.copy() if is_read_only(array) else array for array in arrays]
        with (edit := self.replacing(*kept)) as tensors:
            _run(func, tensors, {})
        return list(edit.kept)

    def put(self, array: Array, index: Any, values: Any) -> Array:
        """`array[index] = values`. Gives the array to keep, which for JAX is a new one."""
        array[index] = values
        return array

    def editing(self, *arrays: Array) -> "_Editing":
        """A block with tensors to change in place. The changes reach arrays of any layout."""
        return _Editing(arrays, may_replace=False)

    def replacing(self, *arrays: Array) -> "_Editing":
        """`editing` that takes JAX arrays too. After the block, `kept` has new ones for those."""
        return _Editing(arrays, may_replace=True)


class _JaxBoundary(Boundary):
    def tensor(self, array: Any) -> Tensor:
        return super().tensor(jax_arrays.readable(array) if is_jax_array(array) else array)

    def take(self, array: Array, index: Any) -> Array:
        return self.with_numpy_indexing(getitem, array, index)

    def put(self, array: Array, index: Any, values: Any) -> Array:
        return self.with_numpy_indexing(super().put, numpy.array(array), index, values)

    def with_numpy_indexing(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """It gets numpy views. JAX refuses lists as indices, and clamps those out of range."""
        args, values = _converted((args, list(kwargs.values())), _host_view)
        return _converted(func(*args, **dict(zip(kwargs, values))), jax_arrays.from_host)


def _converted(value: Any, convert: Callable) -> Any:
    if isinstance(value, Padded):
        return Padded(*_converted(list(vars(value).values()), convert))
    if type(value) in (list, tuple):
        return type(value)(_converted(item, convert) for item in value)
    return convert(value) if is_array(value) else value


def _host_view(array: Array) -> numpy.ndarray:
    return numpy.asarray(array) if is_jax_array(array) else to_numpy(array)


class _Editing:
    """A class, as a generator would double the cost of adding a small gradient."""

    def __init__(self, arrays: tuple[Array, ...], may_replace: bool) -> None:
        self._arrays = self.kept = arrays
        self._may_replace = may_replace
        self._copies: list[tuple[Array, Tensor]] = []

    def __enter__(self) -> list[Tensor]:
        self._tensors = tensors = list[Tensor]()
        for array in self._arrays:
            tensor = shared_tensor(array)
            if tensor is None:
                if is_read_only(array):
                    raise ValueError("Cannot write in place to a read-only array.")
                if is_jax_array(array) and not self._may_replace:
                    raise TypeError("Cannot write in place to a JAX array, which is immutable.")
                tensor = copied_tensor(array)
                self._copies.append((array, tensor))
            tensors.append(tensor)
        return tensors

    def __exit__(self, error: type[BaseException] | None, *details: Any) -> None:
        if cupy is not None:
            for array, tensor in zip(self._arrays, self._tensors):
                synchronize_after_write(array, tensor)
        if self._copies and error is None:
            for array, tensor in self._copies:
                if not is_jax_array(array):
                    copy_array(array, tensor)
            pairs = zip(self._arrays, self._tensors)
            self.kept = tuple(from_tensor(new) if is_jax_array(old) else old for old, new in pairs)


HOST = Boundary(CPU, Tensor.numpy)
# Results are copied, as one may be a view of an argument that its owner goes on to change.
JAX = _JaxBoundary(CPU, lambda tensor: from_tensor(tensor.clone()))


@cache
def on_device(device: torch.device) -> Boundary:
    return Boundary(device, DeviceArray)


# How code outside this package reaches kernels: `Ops` may have no public name of its own.
boundary: Callable[[Any], Boundary] = attrgetter("_boundary")
