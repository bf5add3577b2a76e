"""Running out of host memory, as numpy reports it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
# torch has no type for this on the host.
_SYMPTOMS = "DefaultCPUAllocator", "bad_alloc", "Cannot allocate memory"


class OutOfHostMemory(MemoryError, RuntimeError):
    """Programs for thinc catch the first type, and those for torch the second."""


def check_memory(error: RuntimeError) -> None:
    """Raise a MemoryError if that is what torch's error comes to."""
    if not isinstance(error, MemoryError) and any(each in str(error) for each in _SYMPTOMS):
        raise OutOfHostMemory(str(error)) from error


def raising_memory_error(function: _Function) -> _Function:
    """For each function through which callers reach torch."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            check_memory(error)
            raise

    return run  # type: ignore[return-value]
