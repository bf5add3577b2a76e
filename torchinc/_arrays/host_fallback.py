"""Running numpy on host copies of the arrays, for users' calls with no torch implementation."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from .._plumbing.torch_errors import is_missing_kernel, is_out_of_device_memory
from ..kernels.memory import check_memory
from . import dtypes
from .array import DeviceArray, mixed_devices_error
from .host import NonNumericArray
from .layout import LayoutProxy, is_read_only
from .naming import name_of

Function = Callable[..., Any]

_THIS_PACKAGE = os.path.dirname(__file__) + os.sep


class HostFallback:
    """Copies one call's device arrays to the host, and its results and edits back.

    The copies keep the arrays' strides, so a result that is a view of an argument stays one.
    """

    def __init__(self, xp: Any) -> None:
        self._xp = xp
        self._host_copies: dict[int, tuple[DeviceArray, LayoutProxy]] = {}
        # Each array, the copy that numpy may edit, and the values from before the call.
        self._downloads: list[tuple[DeviceArray, numpy.ndarray, numpy.ndarray]] = []
        self._numpy_arguments: list[numpy.ndarray] = []

    @property
    def has_array_arguments(self) -> bool:
        return bool(self._host_copies or self._numpy_arguments)

    def host_copy(self, array: DeviceArray, values: numpy.ndarray | None = None) -> numpy.ndarray:
        """Without `values`, it has only the array's layout."""
        proxy = LayoutProxy(array._layout, values)
        self._host_copies[id(proxy)] = array, proxy
        return proxy.array

    def download(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value = self._xp.asarray(value)
        if isinstance(value, DeviceArray):
            return self._download_array(value)
        if isinstance(value, numpy.ndarray):
            self._numpy_arguments.append(value)
        if type(value) is dict:
            return {name: self.download(item) for name, item in value.items()}
        if type(value) not in (list, tuple):
            return value
        items = [self.download(item) for item in value]
        # Return the caller's own list if no item changed, so that `shuffle` edits that one.
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)

    def _download_array(self, array: DeviceArray) -> numpy.ndarray:
        if array.device != self._xp.device:
            raise mixed_devices_error(array.device, self._xp.device)
        for known, copy, _ in self._downloads:
            if known is array:
                return copy
        values = array.get()
        self._downloads.append((array, self.host_copy(array, values), values))
        return self._downloads[-1][1]

    def write_back(self) -> None:
        for array, copy, before in self._downloads:
            if copy.tobytes() != before.tobytes():
                array[...] = copy

    def upload(self, result: Any, out: Any = None) -> Any:
        """Non-numeric arrays, and a numpy array that the caller gave as `out`, stay on the host."""
        if isinstance(result, list | tuple):
            items = [self.upload(item, out) for item in result]
            return getattr(result, "_make", type(result))(items)
        if type(result) not in (numpy.ndarray, numpy.memmap):
            return result
        if not dtypes.is_supported(result.dtype):
            return result
        if any(result is each for each in (out if isinstance(out, tuple) else (out,))):
            return result
        for array, proxy in self._host_copies.values():
            view = array if result is proxy.array else array._matching_view(proxy, result)
            if view is not None:
                return view
        uploaded = self._xp.asarray(result)
        uploaded._writeable = not (self._host_copies and is_read_only(result))
        return uploaded


def run_on_host(xp: Any, func: Function, args: Any, options: Any, name: str | None = None) -> Any:
    """Call a numpy function on host copies. With a `name`, warn if any argument is an array."""
    if options.get("dtype") is not None and dtypes.is_supported(numpy.dtype(options["dtype"])):
        dtypes.requested(options["dtype"], xp.device)
    fallback = HostFallback(xp)
    result = func(*fallback.download(args), **fallback.download(options))
    if name is not None and fallback.has_array_arguments:
        where = f"'{name_of(xp.device)}'"
        message = f"{name} ran on the host: torchinc can't run this call on {where}."
        warnings.warn(message, stacklevel=_caller_stacklevel())
    fallback.write_back()
    return fallback.upload(result, options.get("out"))


def _caller_stacklevel() -> int:
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_THIS_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level


def with_host_fallback(
    xp: Any, name: str, func: Function, implementation: Function | None, takes_complex: bool = False
) -> Function:
    """numpy's `func` for the device: its torch implementation if that takes the call.

    An implementation declines a call by lacking one of its parameters, or by raising
    NotImplementedError. So does torch, for an operator or dtype that the device lacks. The call
    then runs on the host. No other error leads to a result.
    """

    def call(*args: Any, **options: Any) -> Any:
        if implementation is not None and (takes_complex or not _has_complex(args, options)):
            try:
                return implementation(xp, *args, **options)
            except (RuntimeError, TypeError) as error:
                if not _was_declined(error, implementation, (xp, *args), options):
                    if isinstance(error, RuntimeError):
                        check_memory(error)
                    if _may_be_a_bad_argument(error):
                        # Then callers expect numpy's type of error, which this raises.
                        fallback = HostFallback(xp)
                        func(*fallback.download(args), **fallback.download(options))
                    raise
        return run_on_host(xp, func, args, options, name)

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    call.__wrapped__ = func  # type: ignore[attr-defined]
    return call


def _was_declined(error: Exception, implementation: Function, args: Any, options: Any) -> bool:
    if isinstance(error, NonNumericArray) or is_missing_kernel(error):
        return True
    try:
        inspect.signature(implementation).bind(*args, **options)
    except TypeError:
        return True
    return False


def _may_be_a_bad_argument(error: Exception) -> bool:
    others = RecursionError, dtypes.UnsupportedDtype, getattr(torch, "AcceleratorError", ())
    return not (isinstance(error, others) or is_out_of_device_memory(error))


def _has_complex(args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    for value in (*args, *options.values()) if options else args:
        if type(value) is DeviceArray:
            if value._tensor.is_complex():
                return True
        elif isinstance(value, _MAY_BE_COMPLEX) and numpy.iscomplexobj(value):
            return True
    return False


_MAY_BE_COMPLEX = (numpy.ndarray, complex, numpy.complexfloating)
