"""The device array: its memory, views and indexing. Its namespace does the arithmetic."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy
import torch
from torch import Tensor

from . import dtypes, host, indexing, layout, shuffle_guard, ufuncs
from .accessors import Flags, Flat, iterate_elements
from .axes import normalize_axis_index, normalize_axis_tuple, order_letter
from .dtypes import apply_as_signed, as_signed, cast, flipped, moved
from .layout import Layout, LayoutProxy
from .lookup import find_device
from .methods import Methods
from .naming import name_of


def to_tensor(data: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """An operand on the device, to read from. Host data is uploaded, as spaCy needs it to be."""
    if isinstance(data, (DeviceArray, Tensor)):
        tensor = data.tensor if isinstance(data, DeviceArray) else data.detach()
        if tensor.device == device:
            return tensor if dtype is None else cast(tensor, dtype)
        if not (tensor.is_cpu and isinstance(data, Tensor)):
            raise mixed_devices_error(tensor.device, device)
    elif isinstance(data, numpy.ndarray) or dtype is None:
        tensor = host.readable(numpy.asarray(data))
    else:
        tensor = host.readable(numpy.asarray(data, dtypes.NUMPY_DTYPES[dtype]))
    return moved(tensor if dtype is None else cast(tensor, dtype), device)


def mixed_devices_error(first: torch.device, second: torch.device) -> ValueError:
    places = f"'{name_of(first)}' and '{name_of(second)}'"
    return ValueError(f"Cannot mix arrays on {places}. Move one with ops.asarray.")


def operand(value: Any, device: torch.device) -> ufuncs.Operand:
    return value if type(value) in ufuncs.NUMBERS else to_tensor(value, device)


def as_result(result: Tensor, out: Any = None) -> Any:
    """A result as numpy would give it: in `out`, or as a host scalar if it has no axes."""
    if out is None:
        return DeviceArray(result) if result.ndim else host.to_host(result)[()]
    fits = isinstance(out, DeviceArray | numpy.ndarray) and out.shape == result.shape
    if not fits or out.dtype != dtypes.NUMPY_DTYPES[result.dtype]:
        raise NotImplementedError  # numpy's functions differ in what they make of that.
    return store(result, out)


def store(result: Tensor, out: Any) -> Any:
    """Write a result into a device array or a numpy array."""
    if isinstance(out, DeviceArray):
        out._assign(to_tensor(result, out.device, out._tensor.dtype))
    else:
        out[...] = host.to_host(result)
    return out


def _varargs(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Sizes or axes, given as several arguments or as one sequence."""
    nested = len(values) == 1 and not isinstance(values[0], int) and numpy.iterable(values[0])
    return tuple(map(operator.index, values[0] if nested else values))


class DeviceArray(Methods):
    """A torch tensor that behaves as a numpy array does. `tensor` is the tensor, and `get()` a
    copy on the host. Results with no axes are numpy scalars."""

    __slots__ = (
        *("_tensor", "_flips", "_writeable", "_base"),
        *("_range", "_last_row", "__weakref__"),
    )
    _namespace_for: ClassVar[Callable[[torch.device], Any]]  # The package sets it.

    def __init__(self, tensor: Tensor, base: "DeviceArray | None" = None) -> None:
        self._tensor: Tensor = (
            layout.without_inference_mode(tensor) if tensor.is_inference() else tensor
        )
        self._flips: tuple[int, ...] = ()
        self._writeable = True
        self._base = base
        self._range: tuple[int, int, int] | None = None
        self._last_row: shuffle_guard.LastRow | None = None

    @property
    def tensor(self) -> Tensor:
        """It shares the array's memory, unless the array is a reversed view: then it is a copy."""
        return flipped(self._tensor, self._flips) if self._flips else self._tensor

    @property
    def _writable_tensor(self) -> Tensor | None:
        """The tensor, or None if the array is read-only or reversed."""
        return self._tensor if self._writeable and not self._flips else None

    @property
    def _layout(self) -> Layout:
        return Layout(self._tensor, self._flips, self._writeable)

    @property
    def _xp(self) -> Any:
        return DeviceArray._namespace_for(self._tensor.device)

    @property
    def _is_contiguous(self) -> bool:
        return not self._flips and self._tensor.is_contiguous()

    @property
    def device(self) -> torch.device:
        return self._tensor.device

    @property
    def dtype(self) -> numpy.dtype:
        return dtypes.NUMPY_DTYPES[self._tensor.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        view = self.reshape(shape)
        if view.base is None:
            raise AttributeError("This shape needs a copy of the array. Use reshape().")
        self._tensor, self._flips = view._tensor, view._flips

    ndim = property(lambda self: self._tensor.ndim)
    size = property(lambda self: self._tensor.numel())
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    strides = property(lambda self: LayoutProxy(self._layout).array.strides)
    base = property(lambda self: self._base)
    flags = property(Flags)
    flat = property(Flat, lambda self, values: self.flat.__setitem__(slice(None), values))
    T = property(lambda self: self.transpose())

    def setflags(self, write: bool | None = None) -> None:
        if write and self._base is not None and not self._base._writeable:
            raise ValueError("A view of a read-only array can't be made writeable.")
        self._writeable = self._writeable if write is None else bool(write)

    # Ids whose range is known need no check, which would wait for the device.

    def _note_range(self, lowest: int, highest: int) -> None:
        self._range = self._tensor._version, lowest, highest

    @property
    def _known_range(self) -> tuple[int, int] | None:
        """Inclusive bounds on the values, if they are recorded. A view has those of its base."""
        owner = self if self._base is None else self._base
        known = owner._range
        if known is None or owner._tensor.dtype != self._tensor.dtype:
            return None
        return known[1:] if known[0] == owner._tensor._version else None

    def _forget_range(self) -> None:
        """For edits that the tensor's version may miss: through numpy, DLPack or another dtype."""
        (self if self._base is None else self._base)._range = None

    # Transfers from the device.

    def get(self, stream: Any = None, order: str = "C", out: Any = None) -> numpy.ndarray:
        """A copy on the host. The copy always waits, so `stream` has no effect."""
        values = host.to_host(self.tensor)
        if out is None:
            return numpy.array(values, order=order, copy=self._tensor.is_cpu or None)  # type: ignore[call-overload]
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"`out` must have shape {self.shape} and dtype {self.dtype}.")
        out[...] = values
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        if self._tensor.is_cpu:
            self._forget_range()
        elif copy is False:
            raise ValueError("A device array can't become a numpy array without a copy.")
        return numpy.array(layout.host_array(self._layout), dtype, copy=copy)

    @property
    def data(self) -> memoryview:
        """The array's own memory on the CPU, and elsewhere a read-only copy of it."""
        view = self.__array__().data
        return view if self._tensor.is_cpu else view.toreadonly()

    def __dlpack__(self, **options: Any) -> Any:
        self._forget_range()
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.get(), name_of(self.device))

    def __repr__(self) -> str:
        return f"{repr(self.get())[:-1]}, device='{name_of(self.device)}')"

    def to_device(self, device: Any, /, *, stream: Any = None) -> "DeviceArray":
        return DeviceArray._namespace_for(find_device(device)).asarray(self)

    # Views and copies.

    def _view(self, tensor: Tensor) -> "DeviceArray":
        view = DeviceArray(tensor, self if self._base is None else self._base)
        view._writeable = self._writeable
        return view

    def _matching_view(self, proxy: LayoutProxy, view: numpy.ndarray) -> "DeviceArray | None":
        """The view of this array that matches a view of its proxy. None if `view` is a copy."""
        found = proxy.find_view(view)
        if found is None:
            return None
        if view.dtype != self.dtype:
            self._forget_range()
        result = self._view(found.tensor)
        result._flips, result._writeable = found.flips, found.writeable
        return result

    def _view_by_numpy(self, func: Callable[[numpy.ndarray], numpy.ndarray]) -> "DeviceArray":
        """The view that `func` would give of a numpy array. An empty one is newly allocated."""
        proxy = LayoutProxy(self._layout)
        view = func(proxy.array)
        found = self._matching_view(proxy, view)
        return self._view(self._xp.empty(view.shape, view.dtype).tensor) if found is None else found

    def _axes_in(self, order: str | None, default: str = "C") -> list[int]:
        """The axes from slowest to fastest, when the elements are taken in this order."""
        order, axes = order_letter(order, "CFAK", default), list(range(self.ndim))
        if order == "C" or (order != "F" and self._is_contiguous):
            return axes
        if order == "F" or self.T._is_contiguous:
            return axes[::-1]
        strides = self._tensor.stride()
        return axes if order == "A" else sorted(axes, key=lambda axis: -strides[axis])

    def _in_order(self, order: str | None) -> "DeviceArray":
        """A view whose C order is this order."""
        return self if order == "C" else self.transpose(self._axes_in(order))

    def copy(self, order: str | None = "C") -> "DeviceArray":
        if order == "C" or (order == "K" and self._is_contiguous):
            dense = torch.contiguous_format
            return DeviceArray(apply_as_signed(self.tensor, lambda t: t.clone(memory_format=dense)))
        axes = self._axes_in(order)
        return DeviceArray(self.transpose(axes).copy()._tensor.permute(_inverse(axes)))

    def __copy__(self) -> "DeviceArray":
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> "DeviceArray":
        return self.copy("K")

    def astype(
        self,
        dtype: Any,
        order: str | None = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "DeviceArray":
        wanted = dtypes.requested(dtype, self.device, "float64")
        if casting != "unsafe" and not numpy.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {self.dtype} to {dtype} by the rule '{casting}'.")
        order = order_letter(order, "CFAK", "K")
        result = self if wanted == self._tensor.dtype else DeviceArray(cast(self.tensor, wanted))
        is_in_order = order == "K" or result._in_order(order)._is_contiguous
        return result.copy(order) if (copy and result is self) or not is_in_order else result

    def view(self, dtype: Any = None, type: Any = None) -> "DeviceArray":
        if dtype is None or dtype is self._xp.ndarray:
            return self.transpose(range(self.ndim)) if self._flips else self._view(self._tensor)
        dtypes.requested(dtype, self.device)
        return self._view_by_numpy(lambda array: array.view(dtype))

    def reshape(self, *shape: Any, order: str | None = "C", copy: bool | None = None) -> Any:
        if not shape:
            raise TypeError("reshape() needs a shape.")
        sizes = _varargs(shape)
        if order != "C":
            order = order_letter(order, "CFA")
            if order == "F" or (order == "A" and self.flags.fnc):
                return self.T.reshape(sizes[::-1], copy=copy).T
        if copy:
            return self.copy().reshape(sizes)
        if self._is_contiguous:
            try:
                return self._view(self._tensor.view(sizes))
            except RuntimeError:
                pass  # Let numpy raise its own error, below.
        proxy = LayoutProxy(self._layout)
        reshaped = proxy.array.reshape(sizes)
        view = self._matching_view(proxy, reshaped)
        if not self.size:
            return self._view(self._tensor.reshape(reshaped.shape))
        if view is None and copy is False:
            raise ValueError("Unable to avoid creating a copy while reshaping.")
        return DeviceArray(self.copy()._tensor.view(reshaped.shape)) if view is None else view

    def ravel(self, order: str | None = "C") -> "DeviceArray":
        source = self._in_order(order)
        return source.reshape(-1) if source._is_contiguous else source.flatten()

    def flatten(self, order: str | None = "C") -> "DeviceArray":
        return DeviceArray(self._in_order(order).copy()._tensor.view(-1))

    def transpose(self, *axes: Any) -> "DeviceArray":
        if not axes or axes[0] is None:
            order = tuple(range(self.ndim - 1, -1, -1))
        elif len(order := normalize_axis_tuple(_varargs(axes), self.ndim)) != self.ndim:
            raise ValueError("axes don't match array")
        view = self._view(self._tensor.permute(order))
        if self._flips:
            view._flips = tuple(map(order.index, self._flips))
        return view

    def swapaxes(self, axis1: int, axis2: int) -> "DeviceArray":
        first, second = (normalize_axis_index(axis, self._tensor.ndim) for axis in (axis1, axis2))
        view = self._view(self._tensor.transpose(first, second))
        if self._flips:
            view._flips = tuple({first: second, second: first}.get(i, i) for i in self._flips)
        return view

    def squeeze(self, axis: Any = None) -> "DeviceArray":
        return self.reshape(layout.shape_only(self.shape).squeeze(axis).shape)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """In place, cut short or filled with zeros. Views keep the memory that they had."""
        resized = self._xp.zeros(_varargs(shape), self.dtype)
        if not self._is_contiguous or (self._base is not None and resized.size != self.size):
            raise ValueError("Cannot resize an array that doesn't own one block of memory.")
        if resized.size == self.size:
            self.shape = resized.shape
            return
        kept = min(self.size, resized.size)
        resized.ravel()[:kept] = self.ravel()[:kept]
        self._tensor, self._range = resized._tensor, None

    # Indexing.

    def __len__(self) -> int:
        if not self._tensor.ndim:
            raise TypeError("len() of unsized object")
        return self._tensor.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iterate_elements(self) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def _select(self, index: Any) -> "DeviceArray | indexing.ParsedIndex":
        """The view that an index of integers and slices gives, or else the parsed index."""
        if not self._flips and indexing.is_simple(index) and self._tensor.ndim:
            return self._view(self._tensor[index])
        given = index if isinstance(index, tuple) else (index,)
        items = tuple(map(_index_item, given))
        ranges = [item._known_range if type(item) is DeviceArray else None for item in given]
        parsed = indexing.parse(items, self._tensor, ranges)
        if parsed.advanced:
            return parsed
        if not (self._flips or parsed.flips):
            return self._view(self._tensor[parsed.basic])
        ellipsis = () if any(item is ... for item in items) else (...,)  # Or it may be a scalar.
        return self._view_by_numpy(lambda array: array[(*items, *ellipsis)])

    def __getitem__(self, index: Any) -> Any:
        part = self._select(index)
        if not isinstance(part, DeviceArray):
            return DeviceArray(apply_as_signed(self.tensor, lambda t: indexing.read(t, part)))
        if type(index) is int and part._tensor.ndim:
            self._last_row = shuffle_guard.record_read(part, index)
            return part
        items = index if isinstance(index, tuple) else (index,)
        if not (part._tensor.ndim or any(item is ... for item in items)):
            return as_result(part._tensor)
        # A 0-d array selects what an integer would, but like any index array it gives a copy.
        return part.copy("K") if any(isinstance(item, _ARRAYS) for item in items) else part

    def __setitem__(self, index: Any, values: Any) -> None:
        self._check_writeable()
        if type(index) is int and self._last_row is not None:
            row = shuffle_guard.row_being_swapped(self._last_row, index, values)
            if row is not None:
                row._tensor = apply_as_signed(row._tensor, torch.clone)
        is_number = type(values) in ufuncs.NUMBERS
        part = None if is_number and self._is_device_mask(index) else self._select(index)
        if is_number:
            values = ufuncs.as_dtype(values, self._tensor.dtype, self.device)
        else:
            values = to_tensor(values, self.device, self._tensor.dtype)
        if isinstance(part, DeviceArray):
            part._assign(values)
            return
        self._forget_range()
        target = self.tensor
        if part is None:
            indexing.fill(as_signed(target), index.tensor, as_signed(values))
        else:
            indexing.write(as_signed(target), part, as_signed(values))
        if self._flips:
            self._assign(target)

    def _is_device_mask(self, index: Any) -> bool:
        """Whether this is a mask of the first axes, on the same accelerator."""
        if type(index) is not DeviceArray or index._tensor.dtype != torch.bool:
            return False
        fits = index.ndim > 0 and index.shape == self.shape[: index.ndim]
        return fits and index.device == self.device and not self._tensor.is_cpu

    def _assign(self, values: Tensor) -> None:
        """Overwrite every element with values of the same dtype and device."""
        self._check_writeable()
        self._forget_range()
        # The values may overlap the target, which numpy allows and torch doesn't.
        broadcast = indexing.broadcast_for_assignment(as_signed(values).clone(), self._tensor.shape)
        as_signed(self._tensor).copy_(flipped(broadcast, self._flips))

    def _check_writeable(self) -> None:
        if not self._writeable:
            raise ValueError("assignment destination is read-only")

    def __delitem__(self, index: Any) -> None:
        raise ValueError("cannot delete array elements")

    # numpy's functions.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(self._xp._wrap(ufunc), method)(*inputs, **options)

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if not all(issubclass(each, DeviceArray | numpy.ndarray) for each in types):
            return NotImplemented
        return self._xp._wrap(func)(*args, **options)


_ARRAYS = (DeviceArray, Tensor, numpy.ndarray)


def _inverse(axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _index_item(item: Any) -> Any:
    if not isinstance(item, _ARRAYS):
        return item
    if item.ndim == 0:
        return item.item()
    return item.tensor if isinstance(item, DeviceArray) else item


def restore(values: numpy.ndarray, device: str) -> Any:
    """Unpickle an array. On a machine without its device it stays numpy, so nothing is lost.

    Pickles name this function, so it has to stay here.
    """
    try:
        target = find_device(device)
    except ValueError:
        return values
    return DeviceArray(moved(host.copied(values), target))
