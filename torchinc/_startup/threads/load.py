"""Whether this process shares its cores, with other processes or among its own Python threads.

Linux says how long each core was idle. Time that was neither idle nor ours went to others. They
may have run only while we waited for them, as a pipeline's stages do, so one of them also has to be
running now.

Where the load can't be read, the cores count as shared, which is by far the cheaper mistake. So
they do while a container keeps using up its quota, however idle its host is.
"""

import os
import threading
from contextlib import suppress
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


def _is_crowded(before: _Sample, after: _Sample, threads: int) -> bool:
    if before.pid != after.pid or not after.idle or after.throttles > before.throttles:
        return True
    idle = sum(seconds - before.idle.get(core, seconds) for core, seconds in after.idle.items())
    free_cores = (idle + after.ours - before.ours) / (after.clock - before.clock)
    return free_cores < threads - _TOLERANCE and _may_others_be_running(threads)


def _may_others_be_running(threads: int, proc: str = "/proc") -> bool:
    """False if every thread on the machine that wants a core just now is one of this process's."""
    try:
        with open(f"{proc}/loadavg") as file:
            running = int(file.read().split()[3].partition("/")[0])
        # It counts the caller, unless a sandbox makes it up. And we have no more than `threads`.
        if not 1 < running <= threads:
            return running != 1
        for thread in os.listdir(f"{proc}/self/task"):
            with suppress(OSError), open(f"{proc}/self/task/{thread}/stat", "rb") as stat:
                running -= stat.read().rpartition(b")")[2].startswith(b" R")
    except (OSError, IndexError, ValueError):
        return True
    return running > 0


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
        if _is_crowded(before, after, threads):
            _shared_until = now + _MEMORY
    return is_shared()


def is_shared() -> bool:
    """The last measurement's answer."""
    return _last_caller[1] < _shared_until
