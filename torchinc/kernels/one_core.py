"""Keeping a small kernel on the calling thread.

A parser's steps make thousands of products and sums that fit in one core's cache, with spaCy's own
single-threaded code in between. Sharing one out mostly moves its data to another core and back.
`torch.set_num_threads` can't serve: it affects other threads, and empties oneDNN's cache. So this
asks the OpenMP and MKL within torch's library, where they are to be found.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

CACHED_VALUES = 2**19
_Result = TypeVar("_Result")


def _find_setters() -> tuple[Any, Any] | None:
    try:
        library = ctypes.PyDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
        return library.omp_set_num_threads, library.MKL_Set_Num_Threads_Local
    except (OSError, AttributeError):  # Another system, or a build without them.
        return None


_SETTERS = _find_setters()


def on_one_core(kernel: Callable[..., _Result], *tensors: torch.Tensor) -> _Result:
    threads = torch.get_num_threads()
    if _SETTERS is None or threads == 1:
        return kernel(*tensors)
    set_openmp, set_mkl = _SETTERS
    set_openmp(1)
    mkl_threads = set_mkl(1)
    try:
        return kernel(*tensors)
    finally:
        set_mkl(mkl_threads)
        set_openmp(threads)
