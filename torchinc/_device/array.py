"""The device array."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy
import torch
from torch import Tensor

from ..kernels.linear import gemm
from . import dtypes, host, indexing, reductions, ufuncs
from .axes import is_fortran, normalize_axis_tuple
from .dtypes import bits, cast, from_bits, moved, rearranged
from .naming import find_device, name_of
from .reductions import Axes


def to_tensor(data: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """An operand on the device, to read from. Host data is uploaded, as spaCy needs it to be."""
    if isinstance(data, DeviceArray | Tensor):
        tensor = data.tensor if isinstance(data, DeviceArray) else data.detach()
        if tensor.device != device and not (tensor.is_cpu and isinstance(data, Tensor)):
            places = f"'{name_of(tensor.device)}' and '{name_of(device)}'"
            raise ValueError(f"Cannot mix arrays on {places}. Move one with ops.asarray.")
    elif isinstance(data, numpy.ndarray) or dtype is None:
        tensor = host.readable(numpy.asarray(data))
    else:
        tensor = host.readable(numpy.asarray(data, dtypes.NUMPY_DTYPES[dtype]))
    return moved(tensor if dtype is None else cast(tensor, dtype), device)


def operand(value: Any, device: torch.device) -> ufuncs.Operand:
    return value if type(value) in (bool, int, float) else to_tensor(value, device)


def deliver(result: Tensor, out: Any = None) -> Any:
    """A result as numpy would give it: in `out`, or as a host scalar if it has no axes."""
    if out is None:
        return DeviceArray(result) if result.ndim else host.to_host(result)[()]
    (out,) = out if isinstance(out, tuple) else (out,)
    dtype = dtypes.NUMPY_DTYPES[result.dtype]
    if not numpy.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast a result from {dtype} to {out.dtype} in place.")
    if result.ndim > out.ndim:
        raise ValueError(f"A result of shape {tuple(result.shape)} doesn't fit shape {out.shape}.")
    out[...] = DeviceArray(result) if isinstance(out, DeviceArray) else host.to_host(result)
    return out


def call_ufunc(name: str, device: torch.device, *values: Any, out: Any = None) -> Any:
    if name == "matmul":
        return deliver(product(gemm, device, *values), out)
    return deliver(ufuncs.apply(name, device, *(operand(x, device) for x in values)), out)


def product(func: Callable[..., Tensor], device: torch.device, *factors: Any) -> Tensor:
    tensors = ufuncs.promoted(device, *(to_tensor(x, device) for x in factors))
    dtype = tensors[0].dtype
    try:
        return cast(
            func(*(x if x.is_floating_point() else cast(x, torch.int64) for x in tensors)), dtype
        )
    except RuntimeError as error:
        if not any(word in str(error) for word in ("shape", "size", "1D", "subscript")):
            raise
        raise ValueError(f"shapes {[tuple(x.shape) for x in tensors]} not aligned") from error


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    """The plain, reflected and in-place forms."""
    return (
        lambda self, *other: call_ufunc(name, self.device, self, *other),
        lambda self, other: call_ufunc(name, self.device, other, self),
        lambda self, other: call_ufunc(name, self.device, self, other, out=self),
    )


def _reduction(reduce: Callable[..., Tensor], how: str) -> Callable[..., Any]:
    def method(self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
        return deliver(reduce(self.tensor, axis, keepdims, how), out)

    return method


def _varargs(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Sizes or axes, given as several arguments or as one sequence."""
    nested = len(values) == 1 and not isinstance(values[0], int | numpy.integer)
    return tuple(map(operator.index, values[0] if nested else values))


class _Flags(SimpleNamespace):
    def __getitem__(self, name: str) -> bool:
        return getattr(self, name.lower())


class DeviceArray:
    """A torch tensor that behaves as a numpy array does. `tensor` is the tensor, and `get()` a
    copy on the host. Results with no axes are numpy scalars. What isn't supported raises."""

    __slots__ = ("_known_bound", "_tensor")

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def tensor(self) -> Tensor:
        return self._tensor

    @property
    def device(self) -> torch.device:
        return self._tensor.device

    @property
    def dtype(self) -> numpy.dtype:
        return dtypes.NUMPY_DTYPES[self._tensor.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: self.transpose())

    @property
    def flags(self) -> _Flags:
        contiguous = type(self) is DeviceArray and self._tensor.is_contiguous()
        return _Flags(c_contiguous=contiguous, writeable=True)

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of `tensor`, in bytes."""
        return tuple(step * self.itemsize for step in self.tensor.stride())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Device arrays don't support '{name}'. Use .get() for a numpy array.")

    # Ids whose range is known need no check, which would wait for the device.

    def _note_bound(self, size: int) -> None:
        if not self._tensor.is_inference():  # Those don't count their edits.
            self._known_bound = self._tensor._version, size

    def _is_known_below(self, size: int) -> bool:
        """Whether 0 <= value < size is certain without looking."""
        known = getattr(self, "_known_bound", None)
        return known is not None and known[0] == self._tensor._version and known[1] <= size

    # Leaving the device.

    def get(self, stream: Any = None) -> numpy.ndarray:
        """A C-ordered copy on the host. The copy always waits, so `stream` has no effect."""
        return numpy.array(host.to_host(self.tensor), order="C", copy=self._tensor.is_cpu or None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        if copy is False and not self._tensor.is_cpu:
            raise ValueError("A device array can't become a numpy array without a copy.")
        return numpy.array(host.to_host(self.tensor), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    def item(self, *index: Any) -> Any:
        return self.get().item(*index)

    def tolist(self) -> Any:
        return self.get().tolist()

    def tobytes(self, order: str = "C") -> bytes:
        return self.ravel(order).get().tobytes()

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.get())

    def __repr__(self) -> str:
        return f"{repr(self.get())[:-1]}, device='{name_of(self.device)}')"

    def __str__(self) -> str:
        return str(self.get())

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.get(), name_of(self.device))

    # Views and copies.

    def _viewed(self, func: Callable[[Tensor], Tensor]) -> "DeviceArray":
        return DeviceArray(rearranged(self._tensor, func))

    def _scattered(self, func: Callable[[Tensor], Tensor]) -> "DeviceArray":
        return _ScatteredView(self._tensor, func(indexing.cell_numbers(self._tensor)))

    def copy(self, order: str = "C") -> "DeviceArray":
        if is_fortran(order, "CKA"):
            return self.T.copy().T
        layout = torch.contiguous_format
        return DeviceArray(rearranged(self.tensor, lambda t: t.clone(memory_format=layout)))

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "DeviceArray":
        return self.copy()

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "DeviceArray":
        if is_fortran(order, "CKA"):
            return self.T.astype(dtype, "C", casting, subok, copy).T
        wanted = dtypes.requested(dtype, self.device, "float64")
        if casting != "unsafe" and not numpy.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {self.dtype} to {dtype} by the rule '{casting}'.")
        result = self if wanted == self._tensor.dtype else DeviceArray(cast(self.tensor, wanted))
        must_copy = (copy and result is self) or (order == "C" and not result.flags.c_contiguous)
        return result.copy() if must_copy else result

    def view(self, dtype: Any = None) -> "DeviceArray":
        if dtype is None:
            return self._viewed(lambda t: t[...])
        if type(self) is not DeviceArray:
            raise NotImplementedError("Device arrays don't support retyping a reversed view.")
        return DeviceArray(self._tensor.view(dtypes.requested(dtype, self.device)))

    def reshape(self, *shape: Any, order: str = "C") -> "DeviceArray":
        if is_fortran(order):
            return self.T.reshape(_varargs(shape)[::-1]).T
        with suppress(RuntimeError):
            return self._viewed(lambda t: t.reshape(_varargs(shape)))
        raise ValueError(f"cannot reshape array of size {self.size} into shape {_varargs(shape)}")

    def ravel(self, order: str = "C") -> "DeviceArray":
        source = self.T if is_fortran(order) else self
        return (source if source.flags.c_contiguous else source.copy()).reshape(-1)

    def flatten(self, order: str = "C") -> "DeviceArray":
        return (self.T if is_fortran(order) else self).copy().reshape(-1)

    def transpose(self, *axes: Any) -> "DeviceArray":
        order = range(self.ndim)[::-1] if axes in ((), (None,)) else _varargs(axes)
        if len(order) != self.ndim:
            raise ValueError("axes don't match array")
        return self._viewed(lambda t: t.permute(normalize_axis_tuple(order, self.ndim)))

    def swapaxes(self, axis1: int, axis2: int) -> "DeviceArray":
        return self._viewed(lambda t: t.swapaxes(axis1, axis2))

    def squeeze(self, axis: Axes = None) -> "DeviceArray":
        # A stand-in with no memory lets numpy work the shape out, and raise its errors.
        return self.reshape(numpy.broadcast_to(0, self.shape).squeeze(axis).shape)

    def repeat(self, repeats: Any, axis: int | None = None) -> "DeviceArray":
        source, axis = reductions.along(self.tensor, axis)
        positions = numpy.arange(source.shape[axis]).repeat(numpy.asarray(repeats))
        return DeviceArray(source).take(positions, axis)

    def take(self, indices: Any, axis: int | None = None) -> Any:
        source, axis = reductions.along(self.tensor, axis)
        picked = DeviceArray(source)[(*[slice(None)] * axis, indices)]
        return picked.copy() if isinstance(indices, int | numpy.integer) else picked

    # Indexing.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        # One host copy of a vector costs what reading a single element would.
        return iter(self.get()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(numpy.any(self == value))

    def _key(self, index: Any) -> indexing.Key:
        def unwrapped(item: Any) -> Any:
            if isinstance(item, DeviceArray | Tensor | numpy.ndarray) and item.ndim == 0:
                return item.item()
            return item.tensor if isinstance(item, DeviceArray) else item

        items = index if isinstance(index, tuple) else (index,)
        layout = self._tensor if type(self) is DeviceArray else self._cells
        return indexing.parse(tuple(map(unwrapped, items)), layout)

    def __getitem__(self, index: Any) -> Any:
        key = self._key(index)
        if key.advanced:
            return DeviceArray(rearranged(self.tensor, lambda t: indexing.read(t, key)))
        part = (self._scattered if key.flips else self._viewed)(lambda t: indexing.read(t, key))
        items = index if isinstance(index, tuple) else (index,)
        return part if part.ndim or any(item is ... for item in items) else deliver(part.tensor)

    def _assignable(self, values: Any) -> Tensor:
        if type(values) in (bool, int, float):
            return bits(ufuncs.as_dtype(values, self._tensor.dtype, self.device))
        return bits(to_tensor(values, self.device, self._tensor.dtype))

    def __setitem__(self, index: Any, values: Any) -> None:
        indexing.write(bits(self._tensor), self._key(index), self._assignable(values))

    def fill(self, value: Any) -> None:
        self[...] = value

    def nonzero(self) -> tuple["DeviceArray", ...]:
        return tuple(map(DeviceArray, bits(self.tensor).nonzero().unbind(1)))

    # Arithmetic.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options.keys() - {"out"} or name not in UFUNC_NAMES:
            what = f"numpy.{name}.{method}{tuple(options)}"
            raise NotImplementedError(f"Device arrays don't support {what}. Use .get() first.")
        return call_ufunc(name, self.device, *inputs, **options)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __gt__, _ = _operators("less")
    __le__, __ge__, _ = _operators("less_equal")
    __neg__ = _operators("negative")[0]
    __pos__ = _operators("positive")[0]
    __abs__ = _operators("absolute")[0]
    __invert__ = _operators("invert")[0]

    def __eq__(self, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return DeviceArray(torch.zeros(self.shape, dtype=torch.bool, device=self.device))
        return call_ufunc("equal", self.device, self, other)

    def __ne__(self, other: Any) -> Any:
        return ~self.__eq__(other)

    def dot(self, b: Any, out: Any = None) -> Any:
        def dot(x: Tensor, y: Tensor) -> Tensor:
            if x.ndim and y.ndim > 2:
                raise NotImplementedError("Device arrays don't support dot with over two axes.")
            return gemm(x, y) if x.ndim and y.ndim else x * y

        return deliver(product(dot, self.device, self, b), out)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        result = self.tensor
        for name, bound in ("maximum", min), ("minimum", max):
            if bound is not None:
                result = ufuncs.apply(name, self.device, result, operand(bound, self.device))
        return deliver(self.copy().tensor if min is None and max is None else result, out)

    def round(self, decimals: int = 0, out: Any = None) -> Any:
        return deliver(reductions.around(self.tensor, decimals), out)

    def sum(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        return deliver(reductions.total(self.tensor, axis, dtype, keepdims, "sum"), out)

    def prod(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        return deliver(reductions.total(self.tensor, axis, dtype, keepdims, "prod"), out)

    def mean(
        self, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        return deliver(reductions.mean(self.tensor, axis, dtype, keepdims), out)

    def var(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Any:
        source = self if dtype is None else self.astype(dtype)
        return deliver(reductions.variance(source.tensor, axis, ddof, keepdims), out)

    def std(self, *args: Any, out: Any = None, **options: Any) -> Any:
        return call_ufunc("sqrt", self.device, self.var(*args, **options), out=out)

    def cumsum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        return deliver(reductions.cumsum(self.tensor, axis, dtype), out)

    max, min = _reduction(reductions.extreme, "amax"), _reduction(reductions.extreme, "amin")
    argmax = _reduction(reductions.extreme, "argmax")
    argmin = _reduction(reductions.extreme, "argmin")
    any, all = _reduction(reductions.truth, "any"), _reduction(reductions.truth, "all")

    def argsort(self, axis: int | None = -1, kind: Any = None, order: None = None, **_: Any) -> Any:
        """Always stable."""
        return DeviceArray(reductions.sort(self.tensor, axis)[1])

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = reductions.sort(self.tensor, axis)[0]


UFUNC_NAMES = {*ufuncs.FUNCTIONS, "matmul"}


class _ScatteredView(DeviceArray):
    """A view with a negative step, which torch can't express: the base, and which of its cells."""

    __slots__ = ("_cells",)

    def __init__(self, base: Tensor, cells: Tensor) -> None:
        self._tensor, self._cells = base, cells

    @property
    def tensor(self) -> Tensor:
        """A copy of the current values."""
        values = bits(self._tensor).reshape(-1)[self._cells.reshape(-1)]
        return from_bits(values.view(self._cells.shape), self._tensor.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._cells.shape)

    def _viewed(self, func: Callable[[Tensor], Tensor]) -> DeviceArray:
        return _ScatteredView(self._tensor, func(self._cells))

    _scattered = _viewed

    def __setitem__(self, index: Any, values: Any) -> None:
        cells = indexing.read(self._cells, self._key(index))
        indexing.write_cells(bits(self._tensor), cells, self._assignable(values))


def restore(values: numpy.ndarray, device: str) -> Any:
    """Unpickle an array. On a machine without its device it stays numpy, so nothing is lost.

    Pickles name this function, so it has to stay here.
    """
    try:
        target = find_device(device)
    except ValueError:
        return values
    return DeviceArray(moved(host.copied(values), target))
