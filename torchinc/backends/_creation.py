"""Ops that make, convert and reshape arrays. None of them computes anything."""

from typing import Any

import numpy

from .._arrays.bridge import Array, get_array_module, has_dlpack, is_xp_array, to_numpy
from .._arrays.jax_arrays import is_jax_array
from ..types import DTypes, Shape
from ._base import BaseOps


class CreationOps(BaseOps):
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
        array = data if is_xp_array(data) and not is_jax_array(data) else self.asarray(data)
        if is_jax_array(array):
            return self.asarray(array, dtype)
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
