"""Which backend each kind of array belongs to. Each backend registers its own."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

from .._arrays.bridge import Array


@singledispatch
def backend_of(array: Array) -> Any:
    """None for a kind that no backend has registered, such as a list."""
    return None


def register_backend(kind: type, make_ops: Callable[[Array], Any]) -> None:
    backend_of.register(kind, make_ops)
