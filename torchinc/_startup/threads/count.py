"""The number of threads: the user's choice, or else what this process can make use of."""

import functools
import os
import threading
from typing import NamedTuple

import torch

from . import native, pool, process
from .quota import cpu_quota

_VARIABLES = "MKL_NUM_THREADS", "OMP_NUM_THREADS"  # In torch's order of precedence.
# With MKL, torch has a default that can be changed without passing for the user's choice.
_HAS_SEPARATE_DEFAULT = torch.backends.mkl.is_available() and all(
    (native.swap_mkl_threads, native.set_mkl_default, native.init_torch_threads)
)
_our_default: int | None = None
_cpu_quota = functools.cache(cpu_quota)


class _Limit(NamedTuple):
    threads: int
    reason: str
    is_requested: bool = False


class _ThisThread(threading.local):
    computed_in: int | None = None  # A process id.
    adapted_to: tuple[int, _Limit | None] | None = None  # A process id, and its limit.
    default: int | None = None  # The count then, unless that was the user's.


_this_thread = _ThisThread()


def adapt_once() -> None:
    """Call this before computing. A fork from C runs no Python, so it has to be noticed here."""
    if _this_thread.computed_in != os.getpid():
        adapt()
        _this_thread.computed_in = os.getpid()


def adapt() -> None:
    """Fit the calling thread, and those that start later, to this process."""
    pool.guard()
    limit = _limit()
    if _this_thread.adapted_to == (os.getpid(), limit):
        return  # Any change to the count since then is the user's.
    _this_thread.adapted_to = os.getpid(), limit
    threads = torch.get_num_threads()
    if limit is not None and limit.threads != threads:
        # A worker may ask for more than it was given. Any other lower count is not ours to raise.
        may_raise = limit.is_requested and threads in (_our_default, _this_thread.default)
        if (limit.threads < threads or may_raise) and not _was_set_by_user():
            _set_default(limit.threads)
    if not _this_thread_has_users_count():
        _this_thread.default = torch.get_num_threads()
    elif _HAS_SEPARATE_DEFAULT and not native.is_gnu_openmp:
        torch.set_num_threads(_own_mkl_threads())  # Other runtimes forget their count at a fork.


def explanation() -> str:
    """The calling thread's count, and the reason for it."""
    adapt()
    limit, threads = _limit(), torch.get_num_threads()
    if limit is not None and limit.threads == threads:
        reason = limit.reason
    elif _was_set_by_user():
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
    # Threads spin while they wait for each other, so too many are far worse than too few.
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
    if _HAS_SEPARATE_DEFAULT:
        native.set_mkl_default(threads)
        native.init_torch_threads()
    else:
        torch.set_num_threads(threads)


def _was_set_by_user() -> bool:
    """Whether `torch.set_num_threads` has been called, in any thread. torch doesn't say."""
    if _HAS_SEPARATE_DEFAULT and not _own_mkl_threads():
        native.init_torch_threads()
    return _this_thread_has_users_count()


def _this_thread_has_users_count() -> bool:
    if _HAS_SEPARATE_DEFAULT:
        return bool(_own_mkl_threads())
    # Both of torch's counts start as the number of cores, so a choice of that number goes unseen.
    default = _our_default or torch.get_num_interop_threads()
    return torch.get_num_threads() not in (default, _this_thread.default)


def _own_mkl_threads() -> int:
    """0, until `torch.set_num_threads` sets it."""
    threads: int = native.swap_mkl_threads(0)
    native.swap_mkl_threads(threads)
    return threads
