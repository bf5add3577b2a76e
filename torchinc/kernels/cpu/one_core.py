"""Keeping a small kernel on the calling thread.

A parser's steps make thousands of products and sums that fit in one core's cache, with spaCy's own
single-threaded code in between. Multithreading such small operations costs more than it saves.
`torch.set_num_threads` affects other threads and empties oneDNN's cache, so this calls the OpenMP
and MKL libraries that torch has loaded, if it finds them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..._startup.threads.native import set_openmp_threads, swap_mkl_threads

CACHED_VALUES = 2**19
_Result = TypeVar("_Result")


def on_one_core(kernel: Callable[..., _Result], *arguments: Any) -> _Result:
    threads = torch.get_num_threads()
    if threads == 1 or set_openmp_threads is None or swap_mkl_threads is None:
        return kernel(*arguments)
    # MKL's count for this thread is 0 unless the user chose one. It has to be put back as it was,
    # or forked workers would take the default for a choice, and keep all their threads.
    own = threads
    try:
        try:
            set_openmp_threads(1)
            own = swap_mkl_threads(1)
            return kernel(*arguments)
        finally:
            swap_mkl_threads(own)
            set_openmp_threads(threads)
    except BaseException:  # An interrupt may have landed among the two calls above.
        swap_mkl_threads(own)
        set_openmp_threads(threads)
        raise
