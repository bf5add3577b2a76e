"""The way through the host, for users' calls that torch has no form of."""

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
from .array import DeviceArray, mixed_devices
from .host import NonNumericArray
from .layout import StandIn, is_read_only
from .naming import name_of

Function = Callable[..., Any]

_THIS_PACKAGE = os.path.dirname(__file__) + os.sep


class Visit:
    """Device arrays as numpy arrays of the same layout, and the way back for what numpy makes of
    them. So a result that is a view stays one, and edits can be written back."""

    def __init__(self, xp: Any) -> None:
        self._xp = xp
        self._guests: dict[int, tuple[DeviceArray, StandIn]] = {}
        self._originals: list[tuple[DeviceArray, numpy.ndarray, numpy.ndarray]] = []
        self._host_arrays: list[numpy.ndarray] = []

    @property
    def saw_arrays(self) -> bool:
        return bool(self._guests or self._host_arrays)

    def stand_in(self, array: DeviceArray, values: numpy.ndarray | None = None) -> numpy.ndarray:
        stand_in = StandIn(array._layout, values)
        self._guests[id(stand_in)] = array, stand_in
        return stand_in.array

    def download(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value = self._xp.asarray(value)
        if isinstance(value, DeviceArray):
            return self._downloaded(value)
        if isinstance(value, numpy.ndarray):
            self._host_arrays.append(value)
        if type(value) is dict:
            return {name: self.download(item) for name, item in value.items()}
        if type(value) not in (list, tuple):
            return value
        items = [self.download(item) for item in value]
        # The caller's own list if it can be, for `shuffle` to edit.
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)

    def _downloaded(self, array: DeviceArray) -> numpy.ndarray:
        if array.device != self._xp.device:
            raise mixed_devices(array.device, self._xp.device)
        for known, copy, _ in self._originals:
            if known is array:
                return copy
        values = array.get()
        self._originals.append((array, self.stand_in(array, values), values))
        return self._originals[-1][1]

    def write_back(self) -> None:
        for array, copy, before in self._originals:
            if copy.tobytes() != before.tobytes():
                array[...] = copy

    def upload(self, result: Any, out: Any = None) -> Any:
        """Arrays of a kind that no device holds, and the caller's own `out`, stay as they are."""
        if isinstance(result, list | tuple):
            items = [self.upload(item, out) for item in result]
            return getattr(result, "_make", type(result))(items)
        if type(result) not in (numpy.ndarray, numpy.memmap):
            return result
        if not dtypes.is_supported(result.dtype):
            return result
        if any(result is each for each in (out if isinstance(out, tuple) else (out,))):
            return result
        for array, stand_in in self._guests.values():
            view = array if result is stand_in.array else array._located(stand_in, result)
            if view is not None:
                return view
        uploaded = self._xp.asarray(result)
        uploaded._writeable = not (self._guests and is_read_only(result))
        return uploaded


def on_host(xp: Any, func: Function, args: Any, options: Any, name: str | None = None) -> Any:
    """Call a numpy function, with a warning if it is given a name and some array."""
    if options.get("dtype") is not None and dtypes.is_supported(numpy.dtype(options["dtype"])):
        dtypes.requested(options["dtype"], xp.device)
    visit = Visit(xp)
    result = func(*visit.download(args), **visit.download(options))
    if name is not None and visit.saw_arrays:
        where = f"'{name_of(xp.device)}'"
        message = f"{name} ran on the host: torchinc has no form of this call for {where}."
        warnings.warn(message, stacklevel=_callers_level())
    visit.write_back()
    return visit.upload(result, options.get("out"))


def _callers_level() -> int:
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_THIS_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level


def routed(
    xp: Any, name: str, func: Function, form: Function | None, takes_complex: bool = False
) -> Function:
    """numpy's `func` for the device: its torch implementation if that takes the call.

    An implementation declines a call by lacking one of its parameters, or by raising
    NotImplementedError. So does torch, for an operator or dtype that the device lacks. The call
    then runs on the host. No other error leads to a result.
    """

    def call(*args: Any, **options: Any) -> Any:
        if form is not None and (takes_complex or not _has_complex(args, options)):
            try:
                return form(xp, *args, **options)
            except (RuntimeError, TypeError) as error:
                if not _was_declined(error, form, (xp, *args), options):
                    if isinstance(error, RuntimeError):
                        check_memory(error)
                    if _may_be_a_bad_argument(error):
                        # Then callers expect numpy's type of error, which this raises.
                        visit = Visit(xp)
                        func(*visit.download(args), **visit.download(options))
                    raise
        return on_host(xp, func, args, options, name)

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    call.__wrapped__ = func  # type: ignore[attr-defined]
    return call


def _was_declined(error: Exception, form: Function, args: Any, options: Any) -> bool:
    if isinstance(error, NonNumericArray) or is_missing_kernel(error):
        return True
    try:
        inspect.signature(form).bind(*args, **options)
    except TypeError:
        return True
    return False


def _may_be_a_bad_argument(error: Exception) -> bool:
    others = RecursionError, dtypes.RefusedDtype, getattr(torch, "AcceleratorError", ())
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
