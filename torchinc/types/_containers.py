"""Small containers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

_Side = TypeVar("_Side", bound=Sequence)


@dataclass
class SizedGenerator:
    """An iterable of known length, which calls `get_items` afresh for each pass."""

    get_items: Callable[[], Iterable[Any]]
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return iter(self.get_items())


@dataclass
class Pairs(Generic[_Side]):
    """Two aligned sequences, which are indexed together."""

    one: _Side
    two: _Side

    def __len__(self) -> int:
        return len(self.one)

    def __getitem__(self, index: Any) -> "Pairs":
        return Pairs(self.one[index], self.two[index])


@dataclass
class ArgsKwargs:
    """A call's arguments, seen as a mapping whose keys are positions and names."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def from_items(cls, items: Iterable[tuple[int | str, Any]]) -> "ArgsKwargs":
        """The inverse of `items`. Positional arguments keep the order in which they come."""
        pairs = list(items)
        positional = tuple(value for key, value in pairs if isinstance(key, int))
        return cls(positional, {key: value for key, value in pairs if not isinstance(key, int)})

    def items(self) -> Iterator[tuple[int | str, Any]]:
        return chain(enumerate(self.args), self.kwargs.items())

    def keys(self) -> Iterator[int | str]:
        return (key for key, _ in self.items())

    def values(self) -> Iterator[Any]:
        return (value for _, value in self.items())


@dataclass
class Unserializable:
    """Holds an attribute that should be left out when its model is saved."""

    obj: Any
