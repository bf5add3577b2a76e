"""The most threads that a process computes on: the user's choice, or else what it can make use of.

A count is the user's unless it is torch's default or one that was set here.
"""

import functools
import os
import sys
import threading
import time
from typing import NamedTuple

import torch

from . import load, native, pool, process, waiting
from .quota import cpu_quota

_VARIABLES = "MKL_NUM_THREADS", "OMP_NUM_THREADS"  # In torch's order of precedence.
# With MKL, `torch.set_num_threads` leaves a trace, so even a choice of the default is noticed.
_HAS_MKL = torch.backends.mkl.is_available() and all(
    (native.swap_mkl_threads, native.set_mkl_default, native.init_torch_threads)
)
# The inter-op count is the same, except on Apple silicon, where it includes the efficiency cores.
_defaults = {(native.torch_default_threads or torch.get_num_interop_threads)()}
_our_default: int | None = None
_cpu_quota = functools.cache(cpu_quota)


class _Limit(NamedTuple):
    threads: int
    reason: str
    is_requested: bool = False


class _ThisThread(threading.local):
    computed_in: int | None = None  # A process id.
    adapted_to: tuple[int, _Limit | None] | None = None  # A process id, and its limit.
    next_check = 0.0


_this_thread = _ThisThread()


def before_computing() -> None:
    """Notice a change in the machine's load, or a fork from C, which runs no Python."""
    if _this_thread.computed_in != os.getpid():
        adapt()
    elif time.monotonic() < _this_thread.next_check:
        return
    _this_thread.computed_in, _this_thread.next_check = os.getpid(), time.monotonic() + load.PERIOD
    threads = torch.get_num_threads()
    if threads > 1 and not sys.is_finalizing():
        waiting.set_sleeping(load.measure(threads))


def adapt() -> None:
    """Fit the calling thread's count, and that of threads that start later, to this process."""
    pool.guard()
    limit = _limit()
    if _this_thread.adapted_to == (os.getpid(), limit):
        return  # Any change to the count since then is the user's.
    _this_thread.adapted_to = os.getpid(), limit
    threads = torch.get_num_threads()
    if _HAS_MKL and is_chosen() and not native.is_gnu_openmp:
        torch.set_num_threads(_own_mkl_threads())  # Other runtimes forget their count at a fork.
    if limit is None:
        return
    # A worker may ask for more than we gave it. Any other lower count is not ours to raise.
    applies = limit.threads <= threads or (limit.is_requested and threads == _our_default)
    if applies and not _was_chosen_in_any_thread():
        _set_default(limit.threads)


def is_chosen() -> bool:
    """Whether the calling thread's count was set by `torch.set_num_threads`, or for a kernel."""
    return bool(_own_mkl_threads()) if _HAS_MKL else torch.get_num_threads() not in _defaults


def is_users() -> bool:
    """Whether the calling thread's count is the user's, by a call or by a variable."""
    _, limit = _this_thread.adapted_to or (None, None)
    return (limit is not None and limit.is_requested) or is_chosen()


def explanation() -> str:
    """The calling thread's count, and the reason for it."""
    adapt()
    limit, threads = _limit(), torch.get_num_threads()
    if limit is not None and limit.threads == threads:
        reason = limit.reason
    elif _was_chosen_in_any_thread():
        reason = "set by torch.set_num_threads"
    elif limit is not None and limit.is_requested:
        reason = f"{limit.reason}, but torch takes at most one for each core"
    else:
        reason = "torch's default, one for each core"
    return f"{threads} (of {os.cpu_count()} CPUs): {reason}"


def _limit() -> _Limit | None:
    for name in _VARIABLES:
        # OpenMP takes a list, with a count for each level of nesting.
        value = os.environ.get(name, "").partition(",")[0].strip()
        if value.isdecimal() and int(value):
            return _Limit(int(value), f"{name} is {value}", is_requested=True)
    if process.is_forked() or process.is_spawned_worker():
        return _Limit(1, "a worker process, which shares the cores with others")
    limits = []
    if quota := _cpu_quota():
        limits.append(_Limit(max(1, int(quota)), f"the CPU quota is {quota:g}"))
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    if cpus and cpus != os.cpu_count():
        limits.append(_Limit(cpus, f"the CPU affinity allows {cpus}"))
    return min(limits, default=None)


def _set_default(threads: int) -> None:
    global _our_default
    _our_default = threads
    _defaults.add(threads)
    if _HAS_MKL:
        native.set_mkl_default(threads)
        native.init_torch_threads()
    else:
        torch.set_num_threads(threads)


def _was_chosen_in_any_thread() -> bool:
    """torch doesn't say. But a thread that is initialized again takes the last choice, if any."""
    if _HAS_MKL and not is_chosen():
        native.init_torch_threads()
    return is_chosen()


def _own_mkl_threads() -> int:
    """0, until `torch.set_num_threads` sets it."""
    threads: int = native.swap_mkl_threads(0)
    native.swap_mkl_threads(threads)
    return threads
