"""Straight-line Python functions, for code that a short call runs once and with cold caches."""

from collections.abc import Callable, Iterable
from functools import lru_cache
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
        objects = dict(self._objects.values())
        lines = [
            f"def bind({', '.join(objects)}):",
            f"  def run({', '.join(parameters)}):",
            *(f"    {line}" for line in self.lines),
            "  return run",
        ]
        return _binder("\n".join(lines))(**objects)


@lru_cache(maxsize=256)
def _binder(text: str) -> Callable[..., Callable[..., Any]]:
    scope: dict[str, Any] = {}
    exec(compile(text, "<torchinc graph>", "exec"), scope)
    return scope.pop("bind")
