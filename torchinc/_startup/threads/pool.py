"""Keeping a forked child from waiting for OpenMP workers that it doesn't have.

GNU's OpenMP keeps a pool of workers for each thread that has computed. A child inherits the forking
thread's record of its pool but not the workers, and hangs in its next parallel operation
(pytorch/pytorch#17199). LLVM's and Intel's runtimes recover by themselves.
"""

import os
import threading

from . import native, process

_stops_workers_before_forks = False
_safe_pid: int | None = None


def guard() -> None:
    """Make this process safe to compute on several threads, and its children too."""
    global _stops_workers_before_forks, _safe_pid
    if not native.is_gnu_openmp or _stops_workers_before_forks or _safe_pid == os.getpid():
        return
    if process.may_have_inherited_torch():
        if threading.get_native_id() != os.getpid():
            return  # Only the thread that came through the fork has a dead pool, or can leave it.
        _abandon_pool()
    _safe_pid = os.getpid()
    if native.register_at_fork and native.stop_openmp_workers:
        # The handler has to be C: a server may fork without the GIL, or while Python shuts down.
        # This one is called without its argument, which GNU's version never reads. The workers
        # start again when they are needed. vfork and posix_spawn run no handlers.
        native.register_at_fork(native.stop_openmp_workers, None, None, None)
        _stops_workers_before_forks = True


def _abandon_pool() -> None:
    """For a fork that came before the handler. Stopping the workers now would hang as well.

    So the thread enters a parallel region of one thread, for good. The regions nested in that
    start their own workers each time, and never touch the pool.
    """
    native.enter_openmp_region(None, None, 1)
