"""The failures for which torch has no type of error, so that only the message tells them.

No other module decides anything by an error's wording.
"""

import re

import torch

_NO_HOST_MEMORY = re.compile("DefaultCPUAllocator|bad_alloc|Cannot allocate memory")
_NO_MPS_MEMORY = re.compile("MPS backend out of memory|Invalid buffer size")
# Recent versions raise NotImplementedError for the first. MPS's own checks never do.
_NO_KERNEL = re.compile(r"not implemented for '\w+'|MPS.*support|support.*MPS|requires macOS")


def _says(error: BaseException, pattern: re.Pattern[str]) -> bool:
    return isinstance(error, RuntimeError) and pattern.search(str(error)) is not None


def is_out_of_host_memory(error: BaseException) -> bool:
    return _says(error, _NO_HOST_MEMORY)


def is_out_of_device_memory(error: BaseException) -> bool:
    return isinstance(error, torch.cuda.OutOfMemoryError) or _says(error, _NO_MPS_MEMORY)


def is_missing_kernel(error: BaseException) -> bool:
    """Whether the device lacks the operator, or lacks it for this dtype."""
    return isinstance(error, NotImplementedError) or _says(error, _NO_KERNEL)
