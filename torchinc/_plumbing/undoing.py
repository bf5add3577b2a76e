"""Temporary changes that are undone whole, even if Ctrl-C or a timeout lands in the undoing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class Swap(NamedTuple):
    assign: Callable[[Any], Any]
    temporary: Any
    original: Any


@contextmanager
def swapped(swaps: Sequence[Swap]) -> Iterator[None]:
    """Assign each temporary value within the block, and each original one after it."""
    is_restored = False
    try:
        try:
            for swap in swaps:
                swap.assign(swap.temporary)
            yield
        finally:
            _restore(swaps)
            is_restored = True
    finally:
        if not is_restored:
            _restore(swaps)


def _restore(swaps: Sequence[Swap]) -> None:
    for swap in reversed(swaps):
        swap.assign(swap.original)
