"""Counting the transfers, launches and waits that a block of code would cause on a real device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Activity:
    """What the simulated devices did within a `count_activity` block."""

    to_host: int = 0  # Reads.
    to_device: int = 0  # Uploads.
    launches: int = 0  # Operators that compute or copy on the device. Views don't count.
    waits: int = 0  # Reads and blocking uploads: each waits for all the work queued before it.
    # The operators whose results on CUDA could differ from run to run.
    nondeterministic: set[str] = field(default_factory=set, compare=False)


_counters: list[Activity] = []


@contextmanager
def count_activity() -> Iterator[Activity]:
    """Count the transfers and launches on "sim" and "sim-mps" within the block."""
    activity = Activity()
    _counters.append(activity)
    try:
        yield activity
    finally:
        _counters[:] = [counter for counter in _counters if counter is not activity]


def count_read() -> None:
    for counter in _counters:
        counter.to_host += 1
        counter.waits += 1


def count_upload(is_blocking: bool) -> None:
    for counter in _counters:
        counter.to_device += 1
        counter.waits += is_blocking


def count_launch() -> None:
    for counter in _counters:
        counter.launches += 1


def note_nondeterministic(name: str) -> None:
    for counter in _counters:
        counter.nondeterministic.add(name)
