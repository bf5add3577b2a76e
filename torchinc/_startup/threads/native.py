"""The C functions behind torch's threads. Each is None where this system or build lacks it."""

import ctypes
import os
from contextlib import suppress
from typing import Any

import torch


def _libraries() -> list[ctypes.PyDLL]:
    """In the linker's order, so that a preloaded OpenMP comes before the one that torch ships."""
    found = []
    # A look-up in torch's extension module also searches the libraries that it depends on.
    for path in (None, torch._C.__file__) if os.name == "posix" else ():
        with suppress(OSError):
            found.append(ctypes.PyDLL(path))
    return found


_LIBRARIES = _libraries()


def _find(*names: str) -> Any:
    functions = (getattr(library, name, None) for name in names for library in _LIBRARIES)
    return next((function for function in functions if function is not None), None)


# glibc exports only the second, which takes one more argument.
register_at_fork = _find("pthread_atfork", "__register_atfork")

# LLVM's and Intel's OpenMP also answer to GNU's names, so they are known by one of their own.
is_gnu_openmp = _find("GOMP_parallel_start") is not None and _find("__kmpc_fork_call") is None
set_openmp_threads = _find("omp_set_num_threads")  # For the calling thread.
stop_openmp_workers = _find("omp_pause_resource_all")  # The calling thread's. From GCC 9 on.
enter_openmp_region = _find("GOMP_parallel_start")
run_openmp_region = _find("GOMP_parallel")
count_openmp_cores = _find("omp_get_num_procs")
# LLVM's and Intel's: for how many milliseconds the calling thread's workers spin before they sleep.
get_blocktime, set_blocktime = _find("kmp_get_blocktime"), _find("kmp_set_blocktime")

# This sets the calling thread's count, and gives the last one. With 0, the default applies.
swap_mkl_threads = _find("MKL_Set_Num_Threads_Local")
set_mkl_default = _find("MKL_Set_Num_Threads", "mkl_serv_set_num_threads")

# `at::init_num_threads()`, which torch runs once in each thread. It gives that thread the count
# from the last `torch.set_num_threads`, or else MKL's default.
init_torch_threads = _find("_ZN2at16init_num_threadsEv")
# `at::intraop_default_num_threads()`: the count where there is neither a choice nor MKL.
torch_default_threads = _find("_ZN2at27intraop_default_num_threadsEv")
