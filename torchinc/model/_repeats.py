"""Finding what repeats in a sequence of layers."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_Thing = TypeVar("_Thing")
_LONGEST_PERIOD = 16


def runs(things: list[_Thing], likenesses: Sequence[object]) -> Iterator[tuple[list[_Thing], int]]:
    """Each stretch that repeats, with its period. A thing that is in none comes alone."""
    start = 0
    while start < len(things):
        periods = range(1, min(_LONGEST_PERIOD, (len(things) - start) // 2) + 1)
        repeats = [(_rounds(likenesses, start, period), period) for period in periods]
        rounds, period = max(repeats, key=lambda r: (r[0] > 1) * r[0] * r[1], default=(1, 1))
        yield things[start : start + rounds * period], period
        start += rounds * period


def _rounds(likenesses: Sequence[object], start: int, period: int) -> int:
    end = start + period
    while end < len(likenesses) and likenesses[end] == likenesses[end - period]:
        end += 1
    return (end - start) // period
