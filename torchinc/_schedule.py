"""The Schedule class: a function of the step that is also an iterator."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

OutT = TypeVar("OutT")
_Function = TypeVar("_Function", bound=Callable)


def ignores_extras(function: _Function) -> _Function:
    """Mark a schedule's function as making no use of `key` or `last_score`, but to pass them on."""
    function._ignores_extras = True  # type: ignore[attr-defined]
    return function


class Schedule(Generator[OutT, Any, None]):
    """`schedule(step)` gives the value at any step, and `next(schedule)` gives each in turn.

    schedule: (this object, step, **extra) -> value. An optimizer's extras are `key`, the parameter
        in hand, and `last_score`, which is None or (step, score).
    attrs: the function's settings. What it has to remember goes in a dict of plain values under
        "state", which checkpoints keep.
    """

    __module__ = "torchinc.schedules"

    def __init__(
        self, name: str, schedule: Callable, *, attrs: Mapping[str, Any] = MappingProxyType({})
    ) -> None:
        self.name = name
        self._schedule, self._attrs = schedule, dict(attrs)
        self._position, self._is_closed = 0, False

    @property
    def attrs(self) -> dict[str, Any]:
        return self._attrs

    def __call__(self, step: int, **extra: Any) -> OutT:
        if step < 0:
            raise ValueError(f"Step must be non-negative, was: {step}")
        return self._schedule(self, step, **extra)

    def to_generator(self, start: int = 0, step_size: int = 1, **extra: Any) -> Iterator[OutT]:
        """The values from step `start` on. This schedule's own position doesn't move."""
        for name, value in ("Schedule start", start), ("Step size", step_size):
            if value < 0:
                raise ValueError(f"{name} must be non-negative, was: {value}")
        attrs = {"schedule": self, "start": start, "step_size": step_size, "extra": extra}
        return Schedule(self.name, _strided, attrs=attrs)

    def send(self, value: Any) -> OutT:
        return self._draw()

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> OutT:
        self._is_closed = True
        raise error if value is None else value

    def _draw(self, **extra: Any) -> OutT:
        if self._is_closed:
            raise StopIteration
        value = self(self._position, **extra)
        self._position += 1
        return value

    def _walk(self) -> Iterator["Schedule"]:
        """This schedule and those within it."""
        yield self
        for value in self._attrs.values():
            if isinstance(value, Schedule):
                yield from value._walk()

    def _takes_extras(self) -> bool:
        """Whether its value at one step may depend on the parameter, or change with a score."""
        return not all(hasattr(part._schedule, "_ignores_extras") for part in self._walk())

    def __repr__(self) -> str:
        return f"<Schedule {self.name!r} at step {self._position}>"


@ignores_extras
def _strided(schedule: Schedule, step: int, **extra: Any) -> Any:
    inner, start, step_size, own_extra = schedule.attrs.values()
    return inner(start + step * step_size, **{**extra, **own_extra})


def as_schedule(values: Iterable[OutT] | Iterator[OutT]) -> Schedule[OutT]:
    """Any other series remembers what it has given, so that it too can go back to a step."""
    if isinstance(values, Schedule):
        return values
    iterator = values if hasattr(values, "__next__") else iter(values)
    return Schedule("iterator", _drawn, attrs={"iterator": iterator, "drawn": []})


@ignores_extras
def _drawn(schedule: Schedule, step: int, **extra: Any) -> Any:
    iterator, drawn = schedule.attrs.values()
    while len(drawn) <= step:
        drawn.append(next(iterator))
    return drawn[step]
