"""`ops.xp` for a torch device: every name of numpy's, with arrays on that device."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy
import srsly
import torch

from .array import DeviceArray
from .functions import IMPLEMENTATIONS, creation
from .host_fallback import run_on_host, with_host_fallback
from .lookup import find_device
from .naming import name_of
from .random import Random
from .ufunc_objects import Ufunc

# Functions that take no array, or that work on a device array as they are.
_NOT_WRAPPED = {"isscalar", "iterable", "issubdtype", "isfortran", "info"}
# Functions that are meant to run on the host, and so don't warn.
_HOST_FUNCTIONS = {
    *("save", "savez", "savez_compressed", "savetxt", "frombuffer", "fromiter"),
    *("array2string", "array_repr", "array_str", "arange", "linspace", "eye", "identity"),
}
_MODULES_OF_FUNCTIONS = {"linalg", "fft", "emath", "lib", "stride_tricks", "scimath"}
_INDEX_TRICKS = {"r_", "c_", "mgrid", "ogrid"}


@functools.cache
def namespace_for(device: torch.device) -> "Namespace":
    # Not on import, which has to leave other libraries as they were.
    srsly.msgpack_encoders.register("torchinc", func=_encode_for_msgpack)
    return Namespace(device)


def _encode_for_msgpack(obj: Any, chain: Any = None) -> Any:
    """As a numpy array, which is how it will load."""
    if isinstance(obj, DeviceArray):
        encoders = srsly.msgpack_encoders  # A catalogue in srsly 2, and a class of its own in 3.
        return (encoders.get("numpy") if hasattr(encoders, "get") else encoders._run)(obj.get())
    return obj if chain is None else chain(obj)


def _named_namespace(device: str) -> "Namespace":
    """Pickles name this function, so it has to stay here."""
    return namespace_for(find_device(device))


class _ArrayType(type):
    """`xp.ndarray`: it recognises device arrays, and makes them on its own namespace's device."""

    xp: "Namespace"

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, DeviceArray)

    def __call__(cls, shape: Any, dtype: Any = None, *, order: str = "C") -> DeviceArray:
        return cls.xp.empty(shape, dtype, order)


class _IndexTrick:
    """One of numpy's objects that make arrays by indexing, such as `r_`."""

    def __init__(self, build: Callable[[Any], Any]) -> None:
        self._build = build

    def __getitem__(self, index: Any) -> Any:
        return self._build(index)


class _Function(functools.partial):
    """A function of a module. It pickles by name, as numpy's do."""

    lookup: tuple["_Module", str]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, self.lookup


class _Module:
    """One of numpy's modules. Each of its names is wrapped when it is first used."""

    def __init__(self, xp: "Namespace", module: ModuleType, lookup: tuple[Any, ...] = ()) -> None:
        self._xp, self._module, self._lookup = xp, module, lookup

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"ops.xp has no attribute '{name}'")
        value = getattr(self._module, name)
        if isinstance(value, ModuleType):
            if name in _MODULES_OF_FUNCTIONS:
                value = _Module(self._xp, value, (self, name))
        elif name in _INDEX_TRICKS:
            value = _IndexTrick(
                with_host_fallback(self._xp, f"numpy.{name}", value.__getitem__, None)
            )
        elif callable(value) and not isinstance(value, type) and name not in _NOT_WRAPPED:
            value = self._xp._wrap(value)
            if not isinstance(value, Ufunc):
                value = _Function(value)
                functools.update_wrapper(value, getattr(self._module, name))
                value.lookup = self, name
        setattr(self, name, value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, self._lookup

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._module) if not name.startswith("_")]


class Namespace(_Module):
    """Its functions take numpy's arguments, and host data, and give arrays on one device."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(self, numpy)
        self.device = device
        self.__name__ = f"torchinc.xp[{name_of(device)}]"
        self._wrappers: dict[Any, Callable[..., Any]] = {}
        self.ndarray = _ArrayType("ndarray", (), {"xp": self})
        self.random = Random(self, numpy.random)

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named_namespace, (name_of(self.device),)

    def _method(self, name: str, /, *args: Any, **options: Any) -> Any:
        """Functions pickled by 10.0.0.1 call this, under either name."""
        return getattr(self, name)(*args, **options)

    _ufunc = _method

    def _wrap(self, func: Any) -> Callable[..., Any]:
        """A numpy function, or any library's ufunc, wrapped for this device."""
        found = self._wrappers.get(func)
        return self._wrappers.setdefault(func, self._make_wrapper(func)) if found is None else found

    def _make_wrapper(self, func: Any) -> Callable[..., Any]:
        if isinstance(func, numpy.ufunc):
            return Ufunc(self, func)
        name = getattr(func, "__name__", type(func).__name__)
        if name in _HOST_FUNCTIONS:
            return lambda *args, **options: run_on_host(self, func, args, options)
        implementation, takes_complex = IMPLEMENTATIONS.get(func, (None, False))
        if implementation is not None and name in creation.CONVERSIONS:  # These have no fallback.
            return functools.partial(implementation, self)
        module = getattr(func, "__module__", None) or "numpy.ndarray"
        return with_host_fallback(self, f"{module}.{name}", func, implementation, takes_complex)

    def vectorize(self, pyfunc: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """A Python function can only run on the host, so the arrays go there and back."""
        vectorized = numpy.vectorize(pyfunc, *args, **options)
        return lambda *arrays, **named: run_on_host(self, vectorized, arrays, named)
