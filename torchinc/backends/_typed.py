"""`alloc`, `reshape` and `asarray` by rank and kind of number, which type checkers can follow."""

from typing import Any

from .._arrays.bridge import Array
from ..types import (
    Array1d,
    Array2d,
    Array3d,
    Array4d,
    DTypes,
    DTypesFloat,
    DTypesInt,
    Floats1d,
    Floats2d,
    Floats3d,
    Floats4d,
    FloatsXd,
    Ints1d,
    Ints2d,
    Ints3d,
    Ints4d,
    IntsXd,
    Shape,
)
from ._creation import CreationOps


class TypedOps(CreationOps):
    """Those with an "f" default to float32, and those with an "i" to int32."""

    def alloc1f(
        self, d0: int, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> Floats1d:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2f(
        self, d0: int, d1: int, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> Floats2d:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3f(
        self,
        d0: int,
        d1: int,
        d2: int,
        *,
        dtype: DTypesFloat | None = "float32",
        zeros: bool = True,
    ) -> Floats3d:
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
    ) -> Floats4d:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def alloc_f(
        self, shape: Shape, *, dtype: DTypesFloat | None = "float32", zeros: bool = True
    ) -> FloatsXd:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def alloc1i(self, d0: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True) -> Ints1d:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2i(
        self, d0: int, d1: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> Ints2d:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3i(
        self, d0: int, d1: int, d2: int, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> Ints3d:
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
    ) -> Ints4d:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def alloc_i(
        self, shape: Shape, *, dtype: DTypesInt | None = "int32", zeros: bool = True
    ) -> IntsXd:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def reshape1(self, array: Array, d0: int) -> Array1d:
        return self.reshape(array, (d0,))

    def reshape2(self, array: Array, d0: int, d1: int) -> Array2d:
        return self.reshape(array, (d0, d1))

    def reshape3(self, array: Array, d0: int, d1: int, d2: int) -> Array3d:
        return self.reshape(array, (d0, d1, d2))

    def reshape4(self, array: Array, d0: int, d1: int, d2: int, d3: int) -> Array4d:
        return self.reshape(array, (d0, d1, d2, d3))

    def reshape1f(self, array: Array, d0: int) -> Floats1d:
        return self.reshape(array, (d0,))

    def reshape2f(self, array: Array, d0: int, d1: int) -> Floats2d:
        return self.reshape(array, (d0, d1))

    def reshape3f(self, array: Array, d0: int, d1: int, d2: int) -> Floats3d:
        return self.reshape(array, (d0, d1, d2))

    def reshape4f(self, array: Array, d0: int, d1: int, d2: int, d3: int) -> Floats4d:
        return self.reshape(array, (d0, d1, d2, d3))

    def reshape_f(self, array: Array, shape: Shape) -> FloatsXd:
        return self.reshape(array, shape)

    def reshape1i(self, array: Array, d0: int) -> Ints1d:
        return self.reshape(array, (d0,))

    def reshape2i(self, array: Array, d0: int, d1: int) -> Ints2d:
        return self.reshape(array, (d0, d1))

    def reshape3i(self, array: Array, d0: int, d1: int, d2: int) -> Ints3d:
        return self.reshape(array, (d0, d1, d2))

    def reshape4i(self, array: Array, d0: int, d1: int, d2: int, d3: int) -> Ints4d:
        return self.reshape(array, (d0, d1, d2, d3))

    def reshape_i(self, array: Array, shape: Shape) -> IntsXd:
        return self.reshape(array, shape)

    def asarray_f(self, data: Any, *, dtype: DTypes | None = "float32") -> FloatsXd:
        return self.asarray(data, dtype=dtype)

    def asarray_i(self, data: Any, *, dtype: DTypes | None = "int32") -> IntsXd:
        return self.asarray(data, dtype=dtype)

    def asarray1f(self, data: Any, *, dtype: DTypes | None = "float32") -> Floats1d:
        return self.asarray(data, dtype=dtype)

    def asarray2f(self, data: Any, *, dtype: DTypes | None = "float32") -> Floats2d:
        return self.asarray(data, dtype=dtype)

    def asarray3f(self, data: Any, *, dtype: DTypes | None = "float32") -> Floats3d:
        return self.asarray(data, dtype=dtype)

    def asarray4f(self, data: Any, *, dtype: DTypes | None = "float32") -> Floats4d:
        return self.asarray(data, dtype=dtype)

    def asarray1i(self, data: Any, *, dtype: DTypes | None = "int32") -> Ints1d:
        return self.asarray(data, dtype=dtype)

    def asarray2i(self, data: Any, *, dtype: DTypes | None = "int32") -> Ints2d:
        return self.asarray(data, dtype=dtype)

    def asarray3i(self, data: Any, *, dtype: DTypes | None = "int32") -> Ints3d:
        return self.asarray(data, dtype=dtype)

    def asarray4i(self, data: Any, *, dtype: DTypes | None = "int32") -> Ints4d:
        return self.asarray(data, dtype=dtype)
