"""Endless series of rates or sizes. They behave as generators, but can be pickled and copied.

Pickles name this module's classes and their fields, so those have to stay.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .config import registry

__all__ = [
    "compounding",
    "constant",
    "constant_then",
    "cyclic_triangular",
    "decaying",
    "slanted_triangular",
    "warmup_linear",
]


class _Series(Generator[float, Any, None]):
    position = 0

    def _value(self) -> float:
        raise NotImplementedError

    def send(self, _: Any) -> float:
        value = self._value()
        self.position += 1
        return value

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> float:
        raise error if value is None else value


@dataclass(eq=False)
class _Constant(_Series):
    rate: float

    def _value(self) -> float:
        return self.rate


@dataclass(eq=False)
class _ConstantThen(_Series):
    rate: float
    steps: int
    then: Iterator[float]

    def _value(self) -> float:
        return self.rate if self.position < self.steps else next(self.then)


@dataclass(eq=False)
class _Decaying(_Series):
    base_rate: float
    decay: float
    start: float

    def _value(self) -> float:
        return self.base_rate * (1 / (1 + self.decay * (self.start + self.position)))


@dataclass(eq=False)
class _Compounding(_Series):
    upcoming: float
    stop: float
    compound: float
    falling: bool

    def _value(self) -> float:
        # A running product, since a power rounds differently, and batch sizes get truncated.
        value, self.upcoming = self.upcoming, self.upcoming * self.compound
        return (max if self.falling else min)(value, self.stop)


@dataclass(eq=False)
class _SlantedTriangular(_Series):
    max_rate: float
    num_steps: float
    cut_frac: float
    ratio: float
    start: float

    def _value(self) -> float:
        step, peak = self.start + self.position + 1, int(self.num_steps * self.cut_frac)
        descent = peak * (1 / self.cut_frac - 1) if peak else self.num_steps
        if step < peak:
            height = step / peak
        else:
            height = 1 - (step - peak) / descent if descent > 0 else float(step == peak)
        return max(self.max_rate * (1 + height * (self.ratio - 1)) * (1 / self.ratio), 0.0)


@dataclass(eq=False)
class _WarmupLinear(_Series):
    rate: float
    warmup_steps: int
    total_steps: int

    def _value(self) -> float:
        if self.position < self.warmup_steps:
            return self.position / max(self.warmup_steps, 1) * self.rate
        remaining = max(self.total_steps - self.position, 0)
        return remaining / max(self.total_steps - self.warmup_steps, 1) * self.rate


@dataclass(eq=False)
class _CyclicTriangular(_Series):
    low: float
    high: float
    period: int

    def _value(self) -> float:
        halves = (self.position + 1) / self.period
        from_peak = abs(halves - 2 * math.floor(1 + halves / 2) + 1)
        return self.low + (self.high - self.low) * max(1 - from_peak, 0)


@registry.schedules("constant.v1")
def constant(rate: float) -> Iterator[float]:
    return _Constant(rate)


@registry.schedules("constant_then.v1")
def constant_then(rate: float, steps: int, schedule: Iterable[float]) -> Iterator[float]:
    """`rate` for a number of steps, and then the other schedule."""
    return _ConstantThen(rate, steps, iter(schedule))


@registry.schedules("decaying.v1")
def decaying(base_rate: float, decay: float, *, t: int = 0) -> Iterator[float]:
    """`base_rate / (1 + decay * step)`, from step t on."""
    return _Decaying(base_rate, decay, t)


@registry.schedules("compounding.v1")
def compounding(start: float, stop: float, compound: float, *, t: float = 0.0) -> Iterator[float]:
    """From `start`, multiplied by `compound` at each step, as far as `stop`. `t` is unused."""
    return _Compounding(float(start), stop, compound, falling=start > stop)


@registry.schedules("slanted_triangular.v1")
def slanted_triangular(
    max_rate: float,
    num_steps: int,
    *,
    cut_frac: float = 0.1,
    ratio: int = 32,
    decay: float = 1.0,
    t: float = 0.0,
) -> Iterator[float]:
    """Up from `max_rate / ratio` over `cut_frac` of the steps, then down, but never below zero.

    `decay` is unused.
    """
    return _SlantedTriangular(max_rate, num_steps, cut_frac, ratio, t)


@registry.schedules("warmup_linear.v1")
def warmup_linear(initial_rate: float, warmup_steps: int, total_steps: int) -> Iterator[float]:
    """Up from zero to `initial_rate`, then down to zero at `total_steps`."""
    return _WarmupLinear(initial_rate, warmup_steps, total_steps)


@registry.schedules("cyclic_triangular.v1")
def cyclic_triangular(min_lr: float, max_lr: float, period: int) -> Iterator[float]:
    """Up and down between two rates, taking `period` steps each way."""
    return _CyclicTriangular(min_lr, max_lr, period)
