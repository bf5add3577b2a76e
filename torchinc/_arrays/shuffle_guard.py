"""Keeping numpy's `shuffle` from losing rows.

For anything but an ndarray it runs `x[i], x[j] = x[j], x[i]`, and offers no hook. Rows are views,
so the first write would overwrite the row that the second is to copy. The same line in Python loses
a row in numpy too, and we have to match that. `shuffle` is recognised by being compiled: its reads
and writes all come from one bytecode instruction of the Python code that called it.
"""

import sys
import weakref
from typing import Any

# The row last read from an array, its index, and the instruction that read it.
LastRow = tuple[weakref.ref, int, Any]


def _instruction() -> Any:
    """The code object and bytecode offset of the code that is indexing the array."""
    try:
        frame = sys._getframe(3)
    except ValueError:
        return None
    return frame.f_code, frame.f_lasti


def record_read(row: Any, index: int) -> LastRow:
    return weakref.ref(row), index, _instruction()


def row_being_swapped(last: LastRow, index: int, values: Any) -> Any:
    """If this write is the first half of a swap, the view of the row that it will overwrite."""
    reference, read_index, instruction = last
    row = reference()
    if row is None or row is values or read_index != index or instruction != _instruction():
        return None
    return row if getattr(values, "base", None) is row.base else None
