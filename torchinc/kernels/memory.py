"""Running out of host memory, as numpy reports it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._plumbing.torch_errors import is_out_of_host_memory

_Function = TypeVar("_Function", bound=Callable[..., Any])


class OutOfHostMemory(MemoryError, RuntimeError):
    """Programs for thinc catch the first type, and those for torch the second."""


def check_memory(error: RuntimeError) -> None:
    """Raise a MemoryError if that is what torch's error comes to."""
    if not isinstance(error, MemoryError) and is_out_of_host_memory(error):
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
