"""The tree of a profile."""

from collections.abc import Hashable, Iterator
from typing import Literal

Kind = Literal["total", "outside", "component", "layer"]
Phase = Literal["forward", "backprop"]


class Cost:
    """What one row spent on one of its two passes. Times are in seconds.

    `device_time`, and the net growth of the device's `memory` in bytes, leave the children out.
    They are None where torch doesn't give them.
    """

    def __init__(self, row: "Row", phase: Phase) -> None:
        self._row, self._phase = row, phase
        self.calls = 0
        self.self_time = 0.0
        self.device_time: float | None = None
        self.memory: int | None = None

    @property
    def total_time(self) -> float:
        """With the children's time in the same pass."""
        return sum(getattr(row, self._phase).self_time for row in self._row.walk())


class Row:
    """A component or layer, at one place in the tree of calls."""

    def __init__(self, name: str, kind: Kind, parent: "Row | None" = None) -> None:
        self.name, self.kind, self.parent = name, kind, parent
        self.forward, self.backprop = Cost(self, "forward"), Cost(self, "backprop")
        self._children: dict[Hashable, Row] = {}

    @property
    def children(self) -> list["Row"]:
        """In the order of their first calls."""
        return list(self._children.values())

    @property
    def self_time(self) -> float:
        """Seconds in both passes, without the children."""
        return self.forward.self_time + self.backprop.self_time

    @property
    def total_time(self) -> float:
        return sum(row.self_time for row in self.walk())

    @property
    def path(self) -> tuple[str, ...]:
        """The names from the top level down to this row."""
        return () if self.parent is None else (*self.parent.path, self.name)

    @property
    def _placed_name(self) -> str:
        """With that of the component or top layer that it is in."""
        return f"{self.name} in {self.path[0]}" if len(self.path) > 1 else self.name

    @property
    def _own_part(self) -> str:
        """Says after its name what its self time stands for."""
        if self.kind == "outside":
            return ", the code around the model"
        return ", in its own code" if self.children else ""

    def walk(self) -> Iterator["Row"]:
        """This row and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    def _child(self, name: str, kind: Kind) -> "Row":
        key = name, kind
        return self._children.get(key) or self._children.setdefault(key, Row(name, kind, self))

    def __repr__(self) -> str:
        return f"<Row {self.name!r}: {self.total_time:.6f} s>"


def by_self_time(root: Row) -> list[Row]:
    """The rows below the root, from the costliest down."""
    return sorted(list(root.walk())[1:], key=lambda row: -row.self_time)
