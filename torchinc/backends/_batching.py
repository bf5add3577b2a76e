"""Ops that cut a data set into batches."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy

from .._arrays.bridge import Array, is_xp_array
from .._plumbing.warning import warn_caller
from ..types import Batchable, SizedGenerator
from ._creation import CreationOps

_Size = float | Iterable[float]
_MOST_EMPTY_BATCHES = 100_000  # A schedule may start at zero, but not stay there.


def _batch_bounds(size: _Size, total: int) -> list[tuple[int, int]]:
    sizes: Any = itertools.repeat(size) if isinstance(size, numbers.Real) else iter(size)  # type: ignore[arg-type]
    bounds, start, empty = [], 0, 0
    while start < total:
        drawn = next(sizes, None)
        if drawn is None:
            raise ValueError(f"The batch sizes ran out after {start} of {total} items.")
        empty += drawn < 1
        if drawn < 0 or empty > _MOST_EMPTY_BATCHES:
            raise ValueError(f"A batch size must be at least 1, got {drawn}.")
        bounds.append((start, start + int(drawn)))
        start += int(drawn)
    if empty:
        warn_caller(f"{empty} of the batch sizes are below 1, and give empty batches.")
    return bounds


def _length(*sequences: Any) -> int:
    """The first one's, which is what thinc goes by."""
    for sequence in sequences:
        if not hasattr(sequence, "__len__"):
            raise ValueError(f"Can't batch data. Expected a sequence, got {type(sequence)}")
    lengths = [len(sequence) for sequence in sequences]
    if len(set(lengths)) > 1:
        warn_caller(
            f"Batching sequences of different lengths together: {lengths}. "
            f"Only the first {lengths[0]} items of each are used."
        )
    return lengths[0]


def _batches(
    take: Callable[[Array], Any], total: int, size: _Size, shuffle: bool, buffer: int
) -> SizedGenerator:
    bounds, order = _batch_bounds(size, total), numpy.arange(total)

    def one_pass() -> Iterator[Any]:
        if shuffle:
            numpy.random.shuffle(order)
        batches = (take(order[start:end]) for start, end in bounds)
        while ready := list(itertools.islice(batches, max(buffer, 1))):
            yield from ready

    return SizedGenerator(one_pass, len(bounds))


class BatchingOps(CreationOps):
    def minibatch(
        self, size: _Size, sequence: Batchable, *, shuffle: bool = False, buffer: int = 1
    ) -> SizedGenerator:
        """Batches of one size, or of sizes drawn in turn from an iterable.

        With `shuffle`, each pass over the result has a new order. `buffer` batches are made at a
        time.
        """
        total = _length(sequence)
        return _batches(lambda rows: self._get_batch(sequence, rows), total, size, shuffle, buffer)

    def multibatch(
        self,
        size: _Size,
        sequence: Batchable,
        *others: Batchable,
        shuffle: bool = False,
        buffer: int = 1,
    ) -> SizedGenerator:
        """Like `minibatch`, but gives lists with an aligned batch from each sequence."""
        sequences = (sequence, *others)

        def take(rows: Array) -> list[Any]:
            return [self._get_batch(each, rows) for each in sequences]

        return _batches(take, _length(*sequences), size, shuffle, buffer)

    def _get_batch(self, sequence: Any, indices: Array) -> Any:
        if isinstance(sequence, list | tuple):
            items = [sequence[i] for i in indices.tolist()]
            return items if isinstance(sequence, list) else tuple(items)
        batch = sequence[indices]
        return self.as_contig(self.asarray(batch)) if is_xp_array(batch) else batch
