"""Keeping numpy's `shuffle` from losing rows.

For anything but an ndarray it runs `x[i], x[j] = x[j], x[i]`, and offers no hook. Rows are views,
so the first write would spoil the row that the second is to copy. Written in Python that line loses
a row in numpy too, and must here. What tells `shuffle` apart is that it is compiled: its reads and
writes all come from one instruction of the Python code that called it.
"""

import sys
import weakref
from typing import Any

# The row last read from an array, its number, and the instruction that read it.
LastRow = tuple[weakref.ref, int, Any]


def _instruction() -> Any:
    """That of whoever is indexing the array."""
    try:
        frame = sys._getframe(3)
    except ValueError:
        return None
    return frame.f_code, frame.f_lasti


def note_read(row: Any, number: int) -> LastRow:
    return weakref.ref(row), number, _instruction()


def row_in_danger(last: LastRow, number: int, values: Any) -> Any:
    """The row that a swap still holds, if this write is that swap's first half."""
    held, held_number, instruction = last
    row = held()
    if row is None or row is values or held_number != number or instruction != _instruction():
        return None
    return row if getattr(values, "base", None) is row.base else None
