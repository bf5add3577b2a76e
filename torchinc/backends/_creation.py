"""Ops that make, convert and reshape arrays. None of them computes anything."""

from typing import Any

import numpy

from .._bridge import Array, get_array_module, has_dlpack, is_xp_array, to_numpy
from ..types import DTypes, DTypesFloat, DTypesInt, Shape
from ._crossing import Crossing


class CreationOps(Crossing):
    """The numbered and lettered variants fix the rank and default to float32 or int32."""

    def to_numpy(self, data: Any, *, byte_order: Any = None) -> Array:
        """The array on the host, in the given byte order ("<", ">" or "=") if there is one."""
        array = to_numpy(data)
        return numpy.asarray(array, array.dtype.newbyteorder(byte_order)) if byte_order else array

    def asarray(self, data: Any, dtype: DTypes | None = None) -> Array:
        """This backend's array for the data. An array that already fits is not copied."""
        if isinstance(data, numpy.ndarray):
            pass
        elif has_dlpack(data):
            data = to_numpy(data)
        elif hasattr(data, "numpy"):  # Another framework's tensor.
            data = data.numpy()
        else:
            return numpy.array(data, dtype=dtype)
        return data if dtype is None else data.astype(dtype, copy=False)

    def as_contig(self, data: Array, dtype: DTypes | None = None) -> Array:
        """The array in C order, copied only if its order or dtype is another.

        It stays where it is: spaCy's beam search passes host scores through a device's backend.
        """
        array = data if is_xp_array(data) else self.asarray(data)
        if array.flags.c_contiguous and (dtype is None or array.dtype == dtype):
            return array
        return get_array_module(array).ascontiguousarray(array, dtype=dtype)

    def alloc(self, shape: Shape, *, dtype: DTypes | None = "float32", zeros: bool = True) -> Array:
        """A new array, of zeros unless that is turned off."""
        return (self.xp.zeros if zeros else self.xp.empty)(shape, dtype=dtype)

    def reshape(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape)

    def tile(self, X: Array, reps: int) -> Array:
        return self.xp.tile(X, reps)

    def alloc1f(
        self, d0: int, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> Array:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2f(
        self, d0: int, d1: int, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> Array:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3f(
        self,
        d0: int,
        d1: int,
        d2: int,
        *,
        dtype: DTypesFloat | None = "float32",
        zeros: bool = True,
    ) -> Array:
        return self.alloc((d0, d1, d2), dtype=dtype, zeros=zeros)

    def alloc4f(
        self,
        d0: int,
        d1: int,
        d2: int,
        d3: int,
        *,
        dtype: DTypesFloat | None = "float32",
        zeros: bool = True,
    ) -> Array:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def alloc_f(
        self, shape: Shape, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> Array:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def alloc1i(self, d0: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True) -> Array:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2i(
        self, d0: int, d1: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> Array:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3i(
        self, d0: int, d1: int, d2: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> Array:
        return self.alloc((d0, d1, d2), dtype=dtype, zeros=zeros)

    def alloc4i(
        self,
        d0: int,
        d1: int,
        d2: int,
        d3: int,
        *,
        dtype: DTypesInt | None = "int32",
        zeros: bool = True,
    ) -> Array:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def alloc_i(
        self, shape: Shape, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> Array:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def reshape1(self, array: Array, d0: int) -> Array:
        return self.reshape(array, (d0,))

    def reshape2(self, array: Array, d0: int, d1: int) -> Array:
        return self.reshape(array, (d0, d1))

    def reshape3(self, array: Array, d0: int, d1: int, d2: int) -> Array:
        return self.reshape(array, (d0, d1, d2))

    def reshape4(self, array: Array, d0: int, d1: int, d2: int, d3: int) -> Array:
        return self.reshape(array, (d0, d1, d2, d3))

    reshape1f = reshape1i = reshape1
    reshape2f = reshape2i = reshape2
    reshape3f = reshape3i = reshape3
    reshape4f = reshape4i = reshape4
    reshape_f = reshape_i = reshape

    def asarray_f(self, data: Any, *, dtype: DTypes | None = "float32") -> Array:
        return self.asarray(data, dtype=dtype)

    def asarray_i(self, data: Any, *, dtype: DTypes | None = "int32") -> Array:
        return self.asarray(data, dtype=dtype)

    asarray1f = asarray2f = asarray3f = asarray4f = asarray_f
    asarray1i = asarray2i = asarray3i = asarray4i = asarray_i
