"""Whether OpenMP's threads spin or sleep while they wait for each other.

Spinning is up to a sixth faster where each thread has a core. Where they don't, a spinning thread
keeps the core from the one that it waits for, and everything takes several times as long. Fewer
threads would cure that too, but the count decides the last bits of results, and a seeded run has
to repeat whatever else the machine is doing.
"""

import ctypes
import os
import threading
from contextlib import suppress

from . import native

_VARIABLES = "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"
_IS_USERS_CHOICE = any(map(os.environ.get, _VARIABLES))
_CORES = native.count_openmp_cores() if native.count_openmp_cores else 0
_USUAL_BLOCKTIME = native.get_blocktime() if native.get_blocktime else 0


def set_sleeping(should_sleep: bool) -> None:
    if _IS_USERS_CHOICE:
        return
    if native.set_blocktime:
        native.set_blocktime(0 if should_sleep else _USUAL_BLOCKTIME)
    elif native.is_gnu_openmp and should_sleep:
        _start_idle_team()
    else:
        _stop_idle_team()


class _IdleTeam(threading.Thread):
    """OpenMP threads that only sleep, one for each core.

    GNU's runtime reads its variables once, when torch is imported, and has no function to change
    them. But as its manual says under GOMP_SPINCOUNT, it spins 100 times in place of 300,000 while
    it has more threads than cores. A team ends with the thread that started it.
    """

    def __init__(self) -> None:
        super().__init__(name="torchinc-idle-team", daemon=True)
        self.may_end = threading.Event()

    def run(self) -> None:
        harmless = ctypes.CDLL(None).getpid
        native.run_openmp_region(harmless, None, _CORES + 1, 0)
        self.may_end.wait()


# By process id, as a child inherits the entry without the threads. A dict's methods are atomic, and
# a fork could leave a lock held.
_idle_teams: dict[int, _IdleTeam] = {}


def _start_idle_team() -> None:
    team = _IdleTeam()
    if _idle_teams.setdefault(os.getpid(), team) is team:
        with suppress(RuntimeError):  # Python is shutting down, or may have no more threads.
            team.start()


def _stop_idle_team() -> None:
    if team := _idle_teams.pop(os.getpid(), None):
        team.may_end.set()
        if team.is_alive():
            team.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_idle_team)  # Python warns of a fork with other threads.
