"""Charging each moment to the row that is running."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from ..model._ranges import OpenRange, close_range, open_range
from ._devices import DeviceMeter
from ._rows import Cost, Row

OUTSIDE = "(outside)"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Cost, OpenRange]] = []
        self.idle: Cost | None = None  # Takes the time between calls, in the profiling thread.
        self.since = 0.0


class Recorder:
    """Only self time is measured, and totals are sums of it. So nothing is counted twice, even
    where one component's backward pass runs inside another's, as that of a shared encoder does."""

    def __init__(self, meter: DeviceMeter | None) -> None:
        self.root = Row("total", "total")
        self._outside = Row(OUTSIDE, "outside", self.root)
        self.is_recording, self.has_accelerator = False, meter is not None
        self._meter, self._thread, self._lock = meter, _ThreadState(), threading.Lock()

    def start(self) -> None:
        self._switch()
        self._started = self._thread.since
        self._thread.idle = self._outside.forward
        self.is_recording = True

    def stop(self) -> float:
        """The wall time since `start`."""
        self.is_recording = False
        if self._meter is not None:
            self._meter.wait()
        self._switch()
        if self._meter is not None:
            self._meter.settle(wait=True)
        rows = {key: row for key, row in self.root._children.items() if row.total_time}
        self.root._children = {**rows, OUTSIDE: self._outside}
        return self._thread.since - self._started

    @property
    def depth(self) -> int:
        """How many rows are running in this thread."""
        return len(self._thread.stack)

    def running_row(self) -> Row:
        stack = self._thread.stack
        return stack[-1][0]._row if stack else self.root

    def call(self, cost: Cost, calls: int, func: Callable, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function at this row's expense, and count it as so many calls."""
        if not self.is_recording:
            return func(*args, **kwargs)
        depth = self.depth
        self.enter(cost, calls)
        try:
            return func(*args, **kwargs)
        finally:
            self.unwind(depth)

    def unwind(self, depth: int) -> None:
        """Leave rows until so many are running. A hook that an error skipped leaves one open."""
        while self.depth > depth:
            self._leave()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Step out of the running row, for work that it only waits for."""
        cost = self._leave() if self._thread.stack else None
        try:
            yield
        finally:
            if cost is not None:
                self.enter(cost, 0)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop the clock, between calls and in the profiling thread."""
        self._switch()
        thread, stopped = self._thread, self._thread.since
        thread.idle, self.is_recording = None, False
        try:
            yield
        finally:
            self._switch()
            self._started += thread.since - stopped
            thread.idle, self.is_recording = self._outside.forward, True

    def enter(self, cost: Cost, calls: int) -> None:
        self._switch()
        row = cost._row
        label = f"{row.name} {cost._phase}" if row.kind == "layer" else row.name
        self._thread.stack.append((cost, open_range(label)))
        with self._lock:
            cost.calls += calls

    def _leave(self) -> Cost:
        try:
            self._switch()
        finally:
            cost, opened = self._thread.stack.pop()
            close_range(opened)
        return cost

    def _switch(self) -> None:
        """Charge the time since the last switch."""
        thread = self._thread
        cost = thread.stack[-1][0] if thread.stack else thread.idle
        with self._lock:
            if self._meter is not None:
                self._meter.charge(cost)
            now = perf_counter()
            if cost is not None:
                cost.self_time += now - thread.since
        thread.since = now
