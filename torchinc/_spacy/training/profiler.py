"""Profiling a few steps of a training run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from ...profiling._recorder import Recorder
from ...profiling._recording import recording

WARM_UP_STEPS, PROFILED_STEPS = 5, 10


class StepProfiler:
    """Evaluating, logging and saving are left out, as a few steps would overstate their share."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._recorder: Recorder | None = None

    def unrecorded(self, func: Callable, *args: Any) -> Any:
        with nullcontext() if self._recorder is None else self._recorder.suspended():
            return func(*args)

    def steps(self, nlp: Any, steps: Iterator[Any]) -> Iterator[Any]:
        """Yield the training steps unchanged, and profile a few of them after a warm-up."""
        yield from islice(steps, WARM_UP_STEPS)
        numbers = []
        with recording(nlp, each_node=False) as (report, recorder):
            self._recorder = recorder
            for step in islice(steps, PROFILED_STEPS):
                with recorder.suspended():
                    numbers.append(step[1]["step"])
                    yield step
        self._recorder = None
        if not numbers:
            problem = f"the run ended within the {WARM_UP_STEPS} steps of the warm-up"
            print(f"No profile was written: {problem}.", file=sys.stderr)
            return
        span = f"steps {numbers[0]} to {numbers[-1]}"
        try:
            report.to_html(self._path, title=f"Training, {span}, in {report.wall_time:.2f} s")
        except OSError as error:  # Not worth losing the run for.
            print(f"No profile was written: {error}", file=sys.stderr)
        else:
            print(f"Wrote a profile of {span} to {self._path}.")
        yield from steps
