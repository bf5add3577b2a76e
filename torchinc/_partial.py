"""`functools.partial`, with the function's docstring."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def partial(func: Callable[..., _Result], *args: Any, **kwargs: Any) -> Callable[..., _Result]:
    bound = functools.partial(func, *args, **kwargs)
    bound.__doc__ = func.__doc__
    return bound
