"""oneDNN, to which torch hands some CPU kernels, and which generates their code at run time."""

import functools
import mmap
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from .._startup.threads.gate import between_forks

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_IS_BUILT = torch.backends.mkldnn.is_available()


def is_enabled() -> bool:
    return _IS_BUILT and torch._C._get_mkldnn_enabled()


def _may_generate_code() -> bool:
    """It may not under systemd's MemoryDenyWriteExecute, or SELinux's deny_execmem."""
    if not hasattr(mmap, "PROT_EXEC"):
        return True
    try:
        mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_WRITE | mmap.PROT_EXEC).close()
    except PermissionError:
        return False
    return True


def generating_code(kernel: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For kernels that may run in oneDNN, and that write to no argument."""

    @functools.wraps(kernel)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if torch.compiler.is_compiling():
            return kernel(*args, **kwargs)
        try:
            with between_forks():
                return kernel(*args, **kwargs)
        except RuntimeError:
            if _may_generate_code():
                raise
        # The switch is process-wide, but nothing else in this process could use oneDNN either.
        torch._C._set_mkldnn_enabled(False)
        return kernel(*args, **kwargs)

    return run
