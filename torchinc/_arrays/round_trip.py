"""The way through the host, for users' calls that torch has no form of."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from ..kernels.memory import check_memory
from . import dtypes
from .array import DeviceArray, mixed_devices
from .layout import StandIn, is_read_only
from .naming import name_of

Function = Callable[..., Any]

_THIS_PACKAGE = os.path.dirname(__file__) + os.sep
# torch has no types for most of these, so they are known by their words.
_DEVICE_FAILURE = re.compile(
    r"out of memory|Invalid buffer size|(CUDA|HIP|cu[A-Za-z]+) error", re.I
)
_NO_SUCH_FORM = re.compile(
    r"not implemented for|(not|n't) support|not currently support|[Uu]nsupported dtype"
    r"|requires macOS"
    r"|an array of real numbers|unexpected keyword argument|positional argument"
)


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
    """numpy's `func` for the device: its torch `form` where that will do, or else a round trip.

    A form declines a call by lacking one of its parameters, or by raising NotImplementedError. So
    does torch, for an operator or dtype that the device lacks. No other error leads to a result.
    """

    def call(*args: Any, **options: Any) -> Any:
        if form is not None and (takes_complex or not _has_complex(args, options)):
            try:
                return form(xp, *args, **options)
            except NotImplementedError:
                pass
            except (RuntimeError, TypeError) as error:
                if isinstance(error, RuntimeError):
                    check_memory(error)
                if _is_final(error):
                    raise
                if not _NO_SUCH_FORM.search(str(error)):
                    # For bad arguments, callers expect numpy's type of error.
                    visit = Visit(xp)
                    func(*visit.download(args), **visit.download(options))
                    raise
        return on_host(xp, func, args, options, name)

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    call.__wrapped__ = func  # type: ignore[attr-defined]
    return call


def _is_final(error: Exception) -> bool:
    kinds = MemoryError, RecursionError, torch.cuda.OutOfMemoryError, dtypes.RefusedDtype
    return isinstance(error, kinds) or bool(_DEVICE_FAILURE.search(str(error)))


def _has_complex(args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    for value in (*args, *options.values()) if options else args:
        if type(value) is DeviceArray:
            if value._tensor.is_complex():
                return True
        elif isinstance(value, _MAY_BE_COMPLEX) and numpy.iscomplexobj(value):
            return True
    return False


_MAY_BE_COMPLEX = (numpy.ndarray, complex, numpy.complexfloating)
