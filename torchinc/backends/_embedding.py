"""Ops for embeddings: hashing, table look-ups and positions."""

import math
import operator
from typing import Any

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import Array, is_array
from ..kernels import hashing, positions, tables
from ..kernels.devices import sent
from ..kernels.tables import fast_gather_add, scatter_add_
from ..types import Floats2d, Ints1d, Ints2d
from . import _checks
from ._creation import CreationOps

_MASK_TYPES = numpy.dtype(bool), torch.bool


def _checked_seed(seed: int) -> int:
    if seed < 0:
        raise OverflowError(f"A hash seed can't be negative, got {seed}.")
    return int(seed) % 2**32  # Model ids serve as seeds, and can be larger.


def _is_a(array: Any, ndim: int, dtype: str) -> bool:
    """Whether it is an array or tensor of this rank and type, in either byte order."""
    if getattr(array, "ndim", None) != ndim:
        return False
    if isinstance(array, Tensor):
        return array.dtype is getattr(torch, dtype)
    return array.dtype.type is getattr(numpy, dtype)


class EmbeddingOps(CreationOps):
    def hash(self, ids: Array, seed: int) -> Ints2d:
        """(count,) 64-bit keys -> (count, 4) uint32: the words of each key's MurmurHash3."""
        words = hashing.fast_hash_words(self._boundary.keys(ids), _checked_seed(seed))
        return self._boundary.array(words.int()).view("uint32")

    def ngrams(self, n: int, keys: Array) -> Ints1d:
        """(count,) keys -> (count - n + 1,) uint64: a hash of each run of n keys."""
        if not 1 <= n <= len(keys):
            return self.alloc((0,), dtype="uint64")
        return self._boundary.array(hashing.ngrams(self._boundary.keys(keys), int(n))).view(
            "uint64"
        )

    def position_encode(
        self, N: int, D: int, period: int = 10000, out: Array | None = None
    ) -> Floats2d:
        """(N, D): alternating sines and cosines of each position."""
        if out is not None:
            _checks.shape("out", out, (N, D))
        return self._boundary.deliver(
            positions.position_encode(N, D, period, self._boundary.device), out
        )

    def gather_add(self, table: Array, indices: Array) -> Floats2d:
        """(nV, nO), (rows, k) -> (rows, nO): the sum of the k table rows that each row names."""
        ids, _ = self._boundary.checked_ids(indices, 0, len(table), "a table")
        _checks.rank("table", table, 2)
        _checks.rank("indices", ids, 2)
        return self._boundary.call(fast_gather_add, table, ids=ids)

    def scatter_add(self, table: Array, indices: Array, values: Array) -> Array:
        """`table[indices] += values`, in place, with repeated indices adding up.

        With a vector of int32 indices into a float32 matrix, negative ones are skipped: spaCy's
        parser marks missing tokens so. Otherwise they count from the end. A boolean mask, or a
        tuple of indices, picks as it does in numpy.
        """
        id_type = getattr(indices, "dtype", None)
        if isinstance(indices, tuple) or id_type in _MASK_TYPES:
            return self._scatter_add_to_cells(table, indices, values)
        skip_negative = (
            _is_a(indices, 1, "int32")
            and _is_a(table, 2, "float32")
            and _is_a(values, 2, "float32")
        ) and values.shape == (len(indices), table.shape[1])
        lowest = -(2**31) if skip_negative else -len(table)
        given, has_negative = self._boundary.checked_ids(indices, lowest, len(table), "a table")
        ids = given.flatten()
        with (edit := self._boundary.replacing(table)) as (target,):
            rows = _one_row_each(self._boundary.tensor(values), given.shape, target.shape[1:])
            if rows.dtype is not target.dtype or not (rows.is_cpu and target.is_cpu):
                rows, ids = sent(rows.to(target.dtype), target.device), sent(ids, target.device)
            if has_negative and skip_negative:
                ids, rows = tables.skip_negative_ids(ids, rows)
            elif has_negative:
                ids = tables.wrap_ids(ids, len(table))
            if len(table):
                scatter_add_(target, ids, rows)
        return edit.kept[0]

    def _scatter_add_to_cells(self, table: Array, index: Any, values: Array) -> Array:
        items = index if isinstance(index, tuple) else (index,)
        key = tuple(self.asarray(item) if is_array(item) else item for item in items)
        numbers = self.xp.arange(math.prod(table.shape)).reshape(table.shape)
        cells = self._boundary.with_numpy_indexing(operator.getitem, numbers, key)
        with (edit := self._boundary.replacing(table)) as (target,):
            flat = target.reshape(-1)  # A copy, if the table is strided.
            self.scatter_add(flat, self.asarray(cells), values)
            target.copy_(flat.view(target.shape))
        return edit.kept[0]


def _one_row_each(values: Tensor, index_shape: torch.Size, row_shape: torch.Size) -> Tensor:
    if len(index_shape) == 1 and values.shape == index_shape + row_shape:
        return values
    try:
        return values.expand(index_shape + row_shape).reshape(index_shape.numel(), *row_shape)
    except RuntimeError:
        raise ValueError(
            f"Values of shape {tuple(values.shape)} don't fit indices of shape "
            f"{tuple(index_shape)} into rows of shape {tuple(row_shape)}."
        ) from None
