"""Hashed look-ups that remember the table rows of recent keys.

Hashing takes some forty operators, which for one sentence cost more than the look-ups. A key's rows
depend on the seed and the table's size, and on no weight, so they can't go stale.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy
import torch
from torch import Tensor

from .. import hashing
from ..devices import constant

_MAX_REMEMBERED = 2**15  # Rows of keys, for each set of tables. With six tables, about 8 MB.
_MAX_ROWS = 128  # With more, hashing them all costs less than looking each up.


def table_rows(
    keys: Tensor, columns: tuple[int, ...], seeds: tuple[int, ...], sizes: tuple[int, ...]
) -> Tensor:
    """(rows, k) -> (tables, rows, 4)"""
    if not keys.is_cpu:
        return hashing._table_rows(keys, constant((columns, seeds, sizes), keys.device))
    if type(keys) is not Tensor or not 0 < keys.shape[0] <= _MAX_ROWS:
        return hashing.table_rows(keys, columns, seeds, sizes)
    memo, names = _memo(columns, seeds, sizes), _as_bytes(keys.numpy())
    try:
        found = bytearray().join([memo[name] for name in names])
    except KeyError:
        rows = hashing.table_rows(keys, columns, seeds, sizes)
        if max(sizes) < 2**31:
            if len(memo) >= _MAX_REMEMBERED:
                memo.clear()
            by_key = rows.numpy().swapaxes(0, 1).reshape(len(names), -1)
            memo.update(zip(names, _as_bytes(by_key.astype(numpy.int32))))
        return rows
    remembered = numpy.frombuffer(found, numpy.int32).reshape(len(names), -1, 4)
    return torch.from_numpy(remembered.swapaxes(0, 1).astype(numpy.int64, order="C"))


@lru_cache(maxsize=8)
def _memo(*tables: Sequence[int]) -> dict[bytes, bytes]:
    return {}


def _as_bytes(rows: numpy.ndarray) -> list[bytes]:
    return numpy.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
