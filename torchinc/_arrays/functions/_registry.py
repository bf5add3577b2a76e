"""The registry that each family of functions fills."""

from collections.abc import Callable
from typing import Any

Implementation = Callable[..., Any]


class Registry(dict[str, Implementation]):
    """A family's functions by their names in numpy."""

    def add(self, implementation: Implementation) -> Implementation:
        self[implementation.__name__] = implementation
        return implementation
