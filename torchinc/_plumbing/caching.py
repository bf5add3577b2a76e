"""An attribute that is computed when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class cached_attribute(Generic[_T]):
    """`functools.cached_property` without a lock, so threads may each compute the value once.

    Before Python 3.12 that has one lock for all instances. A fork or an interrupt can leave it
    held, and then every other thread waits for ever.
    """

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        setattr(instance, self._compute.__name__, value)
        return value
