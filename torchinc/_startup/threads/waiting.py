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
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import native

_VARIABLES = "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"
_IS_USERS_CHOICE = any(map(os.environ.get, _VARIABLES))
_CORES = native.count_openmp_cores() if native.count_openmp_cores else 0
_USUAL_BLOCKTIME = native.get_blocktime() if native.get_blocktime else 0
_libc: Any = ctypes.CDLL(None) if native.is_gnu_openmp else None  # Its calls release the GIL.
_Opaque = ctypes.c_long * 16  # Room for a semaphore, a mutex or a condition variable.


def set_sleeping(should_sleep: bool) -> None:
    if _IS_USERS_CHOICE:
        return
    if native.set_blocktime:
        native.set_blocktime(0 if should_sleep else _USUAL_BLOCKTIME)
    elif native.is_gnu_openmp and should_sleep:
        _start_idle_team()
    else:
        _stop_idle_team()


def _start_thread(routine: Any, argument: Any) -> ctypes.c_void_p | None:
    """Run `routine(argument)` in a new thread, if the system allows one.

    It is C's, so no program that waits for all its threads sees it, and gevent leaves it be.
    """
    thread = ctypes.c_void_p()
    return None if _libc.pthread_create(ctypes.byref(thread), None, routine, argument) else thread


def _has_room_for(count: int) -> bool:
    """OpenMP ends the process if it can't start a thread, as under a limit on memory or tasks."""
    semaphore, threads = _Opaque(), list[ctypes.c_void_p]()
    _libc.sem_init(semaphore, 0, 0)
    try:
        while len(threads) < count and (thread := _start_thread(_libc.sem_wait, semaphore)):
            threads.append(thread)
        return len(threads) == count
    finally:
        for _ in threads:
            _libc.sem_post(semaphore)
        for thread in threads:
            _libc.pthread_join(thread, None)


class _IdleTeam:
    """A team lasts as long as the thread that started it, so that thread waits here."""

    def __init__(self) -> None:
        self._mutex, self._changed = _Opaque(), _Opaque()
        _libc.pthread_mutex_init(self._mutex, None)
        _libc.pthread_cond_init(self._changed, None)
        self._leader: ctypes.c_void_p | None = None
        self._has_started = self._should_end = False

    def start(self) -> None:
        """Returns once the leader is asleep in C, where no signal wakes it.

        Until then it may be waiting for the GIL, and a child forked from C would wait for it.
        """
        with self._locked():
            self._leader = _start_thread(_lead, ctypes.py_object(self))
            while self._leader and not self._has_started:
                _libc.pthread_cond_wait(self._changed, self._mutex)

    def lead(self) -> None:
        native.run_openmp_region(_libc.getpid, None, _CORES + 1, 0)  # Any harmless function.
        with self._locked():
            self._has_started = True
            _libc.pthread_cond_signal(self._changed)
            while not self._should_end:
                _libc.pthread_cond_wait(self._changed, self._mutex)

    def end(self) -> None:
        with self._locked():
            self._should_end = True
            _libc.pthread_cond_signal(self._changed)
        if self._leader:
            _libc.pthread_join(self._leader, None)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:  # Ctrl-C may be raised as the call returns.
            _libc.pthread_mutex_lock(self._mutex)
            yield
        finally:
            _libc.pthread_mutex_unlock(self._mutex)


_lead = ctypes.CFUNCTYPE(None, ctypes.py_object)(_IdleTeam.lead)

# By process id, as a child inherits the entry without the threads. A dict's methods are atomic, and
# a fork could leave a lock held.
_teams: dict[int, _IdleTeam] = {}


def _start_idle_team() -> None:
    if os.getpid() not in _teams:
        team = _IdleTeam()
        try:
            if _has_room_for(2 * _CORES):  # As much again is left for the program's own.
                team.start()
        finally:  # Even after Ctrl-C, the leader needs its team kept alive.
            if _teams.setdefault(os.getpid(), team) is not team:
                team.end()


def _stop_idle_team() -> None:
    if team := _teams.pop(os.getpid(), None):
        team.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_idle_team)  # Python warns of a fork with other threads.
atexit.register(_stop_idle_team)  # The leader runs Python code, which it can't do after that.
