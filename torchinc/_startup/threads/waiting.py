"""Whether OpenMP's threads spin or sleep while they wait for each other.

Spinning is up to a sixth faster where each thread has a core. Where they don't, a spinning thread
keeps the core from the one that it waits for, and everything takes several times as long. Fewer
threads would cure that too, but the count decides the last bits of results, and a seeded run has
to repeat whatever else the machine is doing.

GNU's runtime reads its variables once, when torch is imported, and has no function to change them.
But as its manual says under GOMP_SPINCOUNT, it spins 100 times in place of 300,000 while it has
more threads than cores. So it is given a team of idle ones.
"""

import atexit
import ctypes
import os
from typing import Any

from . import native

_VARIABLES = "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"
_IS_USERS_CHOICE = any(map(os.environ.get, _VARIABLES))
_CORES = native.count_openmp_cores() if native.count_openmp_cores else 0
_USUAL_BLOCKTIME = native.get_blocktime() if native.get_blocktime else 0
_libc: Any = ctypes.CDLL(None) if native.is_gnu_openmp else None  # Its calls release the GIL.


def set_sleeping(should_sleep: bool) -> None:
    if _IS_USERS_CHOICE:
        return
    if native.set_blocktime:
        native.set_blocktime(0 if should_sleep else _USUAL_BLOCKTIME)
    elif native.is_gnu_openmp and should_sleep:
        _start_idle_team()
    else:
        _stop_idle_team()


class _Sleepers:
    """Threads that wait on one semaphore.

    They are C's, so no program that waits for all its threads sees them, and gevent leaves them be.
    """

    def __init__(self) -> None:
        self._semaphore = (ctypes.c_long * 8)()  # Room for a sem_t.
        self._threads: list[ctypes.c_void_p] = []
        _libc.sem_init(self._semaphore, 0, 0)

    def start(self, routine: Any) -> bool:
        """Run `routine(semaphore)` in a new thread. Says whether the system allowed one."""
        thread = ctypes.c_void_p()
        if _libc.pthread_create(ctypes.byref(thread), None, routine, self._semaphore):
            return False
        self._threads.append(thread)
        return True

    def end(self) -> None:
        threads, self._threads = self._threads, []
        for _ in threads:
            _libc.sem_post(self._semaphore)
        for thread in threads:
            _libc.pthread_join(thread, None)


def _has_room_for(count: int) -> bool:
    """OpenMP ends the process if it can't start a thread, as under a limit on memory or tasks."""
    trial = _Sleepers()
    try:
        return all(trial.start(_libc.sem_wait) for _ in range(count))
    finally:
        trial.end()


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _lead_idle_team(semaphore: int) -> None:
    """A team lasts as long as the thread that started it."""
    native.run_openmp_region(_libc.getpid, None, _CORES + 1, 0)  # Any harmless function will do.
    while _libc.sem_wait(ctypes.c_void_p(semaphore)):  # It fails if a signal interrupts it.
        pass


# By process id, as a child inherits the entry without the threads. A dict's methods are atomic, and
# a fork could leave a lock held.
_leaders: dict[int, _Sleepers] = {}


def _start_idle_team() -> None:
    if os.getpid() not in _leaders:
        leader = _Sleepers()
        if _has_room_for(2 * _CORES):  # As much again is left for the program's own.
            leader.start(_lead_idle_team)
        if _leaders.setdefault(os.getpid(), leader) is not leader:
            leader.end()


def _stop_idle_team() -> None:
    if leader := _leaders.pop(os.getpid(), None):
        leader.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_idle_team)  # Python warns of a fork with other threads.
atexit.register(_stop_idle_team)  # The leader runs Python code, which it can't do after that.
