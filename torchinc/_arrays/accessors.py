"""The objects behind a device array's `flags` and `flat`, and iteration over its elements."""

from collections.abc import Iterator
from typing import Any

import numpy

from .layout import LayoutProxy, host_array


class Flags:
    """numpy's flags for the same layout. Only `writeable` can be set."""

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._is_contiguous

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        self._array.setflags(write=value)

    def __getattr__(self, name: str) -> bool:
        return getattr(LayoutProxy(self._array._layout).array.flags, name)

    def __getitem__(self, name: str) -> bool:
        return self.owndata if name in ("O", "OWNDATA") else self.__getattr__("__getitem__")(name)  # type: ignore[operator]

    def __setitem__(self, name: str, value: bool) -> None:
        if name not in ("W", "WRITEABLE"):
            raise KeyError(f"Only a device array's WRITEABLE flag can be set, not {name!r}.")
        self.writeable = value

    def __repr__(self) -> str:
        names = "C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE"
        return "".join(f"  {name} : {self[name]}\n" for name in names)


def iterate_elements(array: Any) -> Iterator[Any]:
    """Each element in C order. Writes to the array during the iteration are seen."""
    tensor = array._tensor
    # Copying it all from a device costs about as much as one element. Use that until a write.
    version, values = tensor._version, host_array(array._layout)
    for flat_index, value in enumerate(values.flat):
        is_current = tensor.is_cpu or tensor._version == version
        yield value if is_current else array[numpy.unravel_index(flat_index, values.shape)]


class Flat:
    """An array's elements in C order, to read, write or iterate over."""

    def __init__(self, array: Any) -> None:
        self.base = array
        self._values: Iterator[Any] | None = None

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._values is None:
            self._values = iterate_elements(self.base)
        return next(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self.base.reshape(-1)[index].copy()

    def __setitem__(self, index: Any, values: Any) -> None:
        self.base.put(self.base._xp.arange(len(self))[index], values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        return numpy.asarray(self.copy(), dtype)

    def __eq__(self, other: Any) -> Any:
        return self.copy() == other

    def __ne__(self, other: Any) -> Any:
        return self.copy() != other

    def copy(self) -> Any:
        return self.base.flatten()
