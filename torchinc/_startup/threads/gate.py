"""Holding a fork back while another thread is in a call that a child could never finish.

oneDNN files each new shape in a shared cache before it has compiled the code for it. A child forked
in between waits for ever when it comes to that shape.

This uses no lock, as a fork from C could leave that held. Each entry names its process instead, so
those that a child inherits don't count.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_Thread = tuple[int, int]  # A process id and a thread id.
_PAUSE = 0.0005  # Seconds.
_computing: set[_Thread] = set()
_forking: set[_Thread] = set()


def _this_thread() -> _Thread:
    return os.getpid(), threading.get_ident()


def _has_others(threads: set[_Thread]) -> bool:
    this = _this_thread()
    return any(other[0] == this[0] and other != this for other in threads.copy())


@contextmanager
def between_forks() -> Iterator[None]:
    """No other thread forks from Python during this block."""
    this = _this_thread()
    try:
        _computing.add(this)
        while _forking and _has_others(_forking):
            _computing.discard(this)
            time.sleep(_PAUSE)
            _computing.add(this)
        yield
    finally:
        _computing.discard(this)


def _close() -> None:
    _forking.add(_this_thread())
    while _has_others(_computing):
        time.sleep(_PAUSE)


def _open() -> None:
    _forking.discard(_this_thread())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close, after_in_parent=_open, after_in_child=_forking.clear)
