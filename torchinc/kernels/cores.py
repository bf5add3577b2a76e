"""Giving a kernel only as many threads as its size pays for.

A parser's steps make thousands of products and sums that fit in one core's cache, with spaCy's own
single-threaded code in between. Multithreading such small operations costs more than it saves.
`torch.set_num_threads` affects other threads and empties oneDNN's cache, so this calls the OpenMP
and MKL libraries that torch has loaded, if it finds them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from .._startup.threads import count
from .._startup.threads.native import set_openmp_threads, swap_mkl_threads
from .tuning import ONE_CORE_PRODUCTS

_Result = TypeVar("_Result")


def on_enough_cores(products: int, kernel: Callable[..., _Result], *arguments: Any) -> _Result:
    """For work that gains from a second thread, but perhaps not from all of a large machine's.

    products: the size of the kernel's largest operator. The user's own count is left as it is, and
    so is one that a kernel around this one has set.
    """
    if torch.get_num_threads() <= 2 or count.is_users():
        return kernel(*arguments)
    return _on_threads(threads_for(products), kernel, *arguments)


def threads_for(products: int) -> int:
    """Each thread adds a fixed cost, so the best count grows as the square root of the work.

    It is a power of two, as OpenMP ends and starts threads whenever the count changes.
    """
    doublings = round(math.log(max(products / ONE_CORE_PRODUCTS, 1), 4))
    return 2 << doublings


def _on_threads(threads: int, kernel: Callable[..., _Result], *arguments: Any) -> _Result:
    usual = torch.get_num_threads()
    if threads >= usual or set_openmp_threads is None:
        return kernel(*arguments)
    swap_mkl = swap_mkl_threads or int  # Without MKL, a call that does nothing.
    # MKL's count for this thread is 0 unless the user chose one. It has to be put back as it was,
    # or forked workers would take the default for a choice, and keep all their threads.
    own = usual
    try:
        try:
            set_openmp_threads(threads)
            own = swap_mkl(threads)
            return kernel(*arguments)
        finally:
            swap_mkl(own)
            set_openmp_threads(usual)
    except BaseException:  # An interrupt may have landed among the two calls above.
        swap_mkl(own)
        set_openmp_threads(usual)
        raise


on_one_core = partial(_on_threads, 1)
