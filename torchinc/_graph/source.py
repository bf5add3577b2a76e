"""Straight-line Python functions, for code that a short call runs once and with cold caches."""

from collections.abc import Callable, Iterable
from typing import Any


class Source:
    """A function's body. It holds only names made by our code, and refers to objects by those."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._objects: dict[int, tuple[str, Any]] = {}

    def name(self, value: Any) -> str:
        """What the lines can call this object."""
        return self._objects.setdefault(id(value), (f"known{len(self._objects)}", value))[0]

    def function(self, parameters: Iterable[str]) -> Callable[..., Any]:
        text = "\n    ".join([f"def run({', '.join(parameters)}):", *self.lines])
        scope = dict(self._objects.values())
        exec(compile(text, "<torchinc graph>", "exec"), scope)
        return scope.pop("run")  # Or the two would form a cycle.
