"""Endless series of rates or sizes. Each is a Schedule, which can be pickled and copied.

Pickles name this module's private functions and their attributes, so those have to stay.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from ._startup import _incidental
from .config import registry

__all__ = [
    "Schedule",
    "compounding",
    "constant",
    "constant_then",
    "cyclic_triangular",
    "decaying",
    "plateau",
    "slanted_triangular",
    "warmup_linear",
]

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


def _settings(schedule: Schedule, names: str) -> list[Any]:
    return [schedule.attrs[name] for name in names.split()]


@registry.schedules("constant.v1")
def constant(rate: float) -> Schedule[float]:
    return Schedule("constant", _constant, attrs={"rate": rate})


@ignores_extras
def _constant(schedule: Schedule, step: int, **extra: Any) -> float:
    return schedule.attrs["rate"]


@registry.schedules("constant_then.v1")
def constant_then(rate: float, steps: int, schedule: Iterable[float]) -> Schedule[float]:
    """`rate` for a number of steps, and then the other schedule from where it stands now."""
    then = as_schedule(schedule)
    attrs = {"rate": rate, "steps": steps, "schedule": then, "start": then._position}
    return Schedule("constant_then", _constant_then, attrs=attrs)


@ignores_extras
def _constant_then(schedule: Schedule, step: int, **extra: Any) -> float:
    rate, steps, then, start = _settings(schedule, "rate steps schedule start")
    return rate if step < steps else then(start + step - max(steps, 0), **extra)


@registry.schedules("decaying.v1")
def decaying(base_rate: float, decay: float, *, t: int = 0) -> Schedule[float]:
    """`base_rate / (1 + decay * step)`, from step t on."""
    return Schedule("decaying", _decaying, attrs=locals())


@ignores_extras
def _decaying(schedule: Schedule, step: int, **extra: Any) -> float:
    base_rate, decay, t = _settings(schedule, "base_rate decay t")
    return base_rate * (1 / (1 + decay * (t + step)))


@registry.schedules("compounding.v1")
def compounding(start: float, stop: float, compound: float, *, t: float = 0.0) -> Schedule[float]:
    """From `start`, multiplied by `compound` at each step, as far as `stop`. `t` is unused."""
    state = {"step": 0, "product": float(start)}
    return Schedule("compounding", _compounding, attrs=locals())


@ignores_extras
def _compounding(schedule: Schedule, step: int, **extra: Any) -> float:
    start, stop, compound, state = _settings(schedule, "start stop compound state")
    # In turn it is a running product, since a power rounds differently and sizes get truncated.
    if step == state["step"] + 1:
        state.update(step=step, product=state["product"] * compound)
    try:
        product = state["product"] if step == state["step"] else start * float(compound) ** step
    except OverflowError:
        product = math.copysign(math.inf, start)
    return (max if start > stop else min)(product, stop)


@registry.schedules("slanted_triangular.v1")
def slanted_triangular(
    max_rate: float,
    num_steps: int,
    *,
    cut_frac: float = 0.1,
    ratio: int = 32,
    decay: float = 1.0,
    t: float = 0.0,
) -> Schedule[float]:
    """Up from `max_rate / ratio` over `cut_frac` of the steps, then down, but never below zero.

    `decay` is unused.
    """
    return Schedule("slanted_triangular", _slanted_triangular, attrs=locals())


@ignores_extras
def _slanted_triangular(schedule: Schedule, step: int, **extra: Any) -> float:
    max_rate, steps, cut_frac, ratio, t = _settings(schedule, "max_rate num_steps cut_frac ratio t")
    reached, peak = t + step + 1, int(steps * cut_frac)
    descent = peak * (1 / cut_frac - 1) if peak else steps
    if reached < peak:
        height = reached / peak
    else:
        height = 1 - (reached - peak) / descent if descent > 0 else float(reached == peak)
    return max(max_rate * (1 + height * (ratio - 1)) * (1 / ratio), 0.0)


@registry.schedules("warmup_linear.v1")
def warmup_linear(initial_rate: float, warmup_steps: int, total_steps: int) -> Schedule[float]:
    """Up from zero to `initial_rate`, then down to zero at `total_steps`."""
    return Schedule("warmup_linear", _warmup_linear, attrs=locals())


@ignores_extras
def _warmup_linear(schedule: Schedule, step: int, **extra: Any) -> float:
    rate, warmup_steps, total_steps = _settings(schedule, "initial_rate warmup_steps total_steps")
    if step < warmup_steps:
        return step / max(warmup_steps, 1) * rate
    return max(total_steps - step, 0) / max(total_steps - warmup_steps, 1) * rate


@registry.schedules("cyclic_triangular.v1")
def cyclic_triangular(min_lr: float, max_lr: float, period: int) -> Schedule[float]:
    """Up and down between two rates, taking `period` steps each way."""
    return Schedule("cyclic_triangular", _cyclic_triangular, attrs=locals())


@ignores_extras
def _cyclic_triangular(schedule: Schedule, step: int, **extra: Any) -> float:
    low, high, period = _settings(schedule, "min_lr max_lr period")
    halves = (step + 1) / period
    from_peak = abs(halves - 2 * math.floor(1 + halves / 2) + 1)
    return low + (high - low) * max(1 - from_peak, 0)


@registry.schedules("plateau.v1")
def plateau(max_patience: int, scale: float, schedule: Iterable[float]) -> Schedule[float]:
    """Another schedule, times `scale` for each `max_patience` scores in a row that set no record.

    The scores come from the optimizer's `last_score`, and higher ones are better.
    """
    schedule = as_schedule(schedule)
    state = {"best_score": None, "scored_at": None, "patience": 0, "plateaus": 0}
    return Schedule("plateau", _plateau, attrs=locals())


def _plateau(
    schedule: Schedule, step: int, *, last_score: tuple[int, float] | None = None, **extra: Any
) -> float:
    max_patience, scale, inner, state = _settings(schedule, "max_patience scale schedule state")
    if last_score is not None:
        scored_at, score = last_score
        if state["best_score"] is None or score > state["best_score"]:
            state.update(best_score=score, patience=0)
        elif scored_at < state["scored_at"]:
            raise ValueError(f"Expected score with step >= {state['scored_at']}, was: {scored_at}")
        elif scored_at > state["scored_at"]:
            state["patience"] += 1
            if state["patience"] >= max_patience:
                state.update(plateaus=state["plateaus"] + 1, patience=0)
        state["scored_at"] = scored_at
    return scale ** state["plateaus"] * inner(step, last_score=last_score, **extra)


_incidental.serve(__name__)
