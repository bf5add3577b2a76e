"""Whether this process shares its cores, with other processes or among its own Python threads.

Linux says how long each core was idle. Time that was neither idle nor ours went to others.
Where that can't be read, the cores count as shared, which is by far the cheaper mistake. So they do
while a container keeps using up its quota, however idle its host is.
"""

import os
import threading
from time import monotonic, process_time
from typing import NamedTuple

from . import quota

PERIOD = 0.2  # Seconds between measurements. Linux counts in hundredths.
_MEMORY = 1.0  # Seconds for which the cores still count as shared, as load comes in bursts.
_TOLERANCE = 0.3  # Cores. Daemons and the counters' rounding take about a tenth.
_LIMITED_GROUPS = quota.limited_groups()


class _Sample(NamedTuple):
    pid: int
    clock: float
    ours: float  # Seconds of CPU time, on all our threads.
    idle: dict[int, float]  # Seconds, for each core that we may use.
    throttles: int = 0


def _idle_seconds() -> dict[int, float]:
    try:
        with open("/proc/stat") as file:
            rows = [line.split() for line in file if line.startswith("cpu") and line[3].isdigit()]
    except OSError:
        return {}
    allowed, ticks = os.sched_getaffinity(0), os.sysconf("SC_CLK_TCK")
    # The fourth and fifth numbers: idle, and idle while waiting for a disk.
    idle = {int(row[0][3:]): (int(row[4]) + int(row[5])) / ticks for row in rows}
    # Some sandboxes report zeros for ever.
    return {core: seconds for core, seconds in idle.items() if core in allowed and seconds}


def _sample() -> _Sample:
    throttles = quota.times_throttled(_LIMITED_GROUPS)
    return _Sample(os.getpid(), monotonic(), process_time(), _idle_seconds(), throttles)


def _free_cores(before: _Sample, after: _Sample) -> float:
    """How many were idle or ours between the two, on average."""
    if before.pid != after.pid or not after.idle or after.throttles > before.throttles:
        return 0
    idle = sum(seconds - before.idle.get(core, seconds) for core, seconds in after.idle.items())
    return (idle + after.ours - before.ours) / (after.clock - before.clock)


_last_sample = _sample()
_last_caller = threading.get_ident(), -_MEMORY  # A thread, and when it asked.
_shared_until = 0.0


def measure(threads: int) -> bool:
    """Whether this many threads would wait for cores. Each thread that computes asks each period.

    Threads may race here, which at worst gives one period the wrong answer.
    """
    global _last_sample, _last_caller, _shared_until
    before, (caller, asked_at), now = _last_sample, _last_caller, monotonic()
    _last_caller = threading.get_ident(), now
    if caller != threading.get_ident() and now - asked_at < _MEMORY:
        _shared_until = now + _MEMORY
    if now - before.clock >= PERIOD:
        _last_sample = after = _sample()
        if _free_cores(before, after) < threads - _TOLERANCE:
            _shared_until = now + _MEMORY
    return is_shared()


def is_shared() -> bool:
    """The last measurement's answer."""
    return _last_caller[1] < _shared_until
