"""`functools.partial`, with the function's docstring."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

PartialT = TypeVar("PartialT")


def partial(func: Callable[..., PartialT], *args: Any, **kwargs: Any) -> Callable[..., PartialT]:
    bound = functools.partial(func, *args, **kwargs)
    bound.__doc__ = func.__doc__
    return bound
