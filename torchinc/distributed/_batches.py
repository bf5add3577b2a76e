"""Dividing batches among the ranks."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from ._group import combined, rank, world_size

BatchT = TypeVar("BatchT")


def shard(batches: Iterable[BatchT]) -> Iterator[BatchT]:
    """This rank's share of batches that every rank has in the same order: each n-th one."""
    return islice(batches, rank(), None, world_size())


def synchronized(batches: Iterable[BatchT]) -> Iterator[BatchT | None]:
    """This rank's batches, and then None for as long as any other rank has more.

    So all ranks take as many steps, however unequal their shards.
    """
    remaining = iter(batches)
    while True:
        taken = list(islice(remaining, 1))
        if not combined([len(taken)])[0]:
            return
        yield taken[0] if taken else None
