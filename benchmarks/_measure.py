"""Measuring in a fresh process, on one library or the other."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_MIN_REPEATS = 2
_MIN_SECONDS = 1


@contextmanager
def child(*, hooked: bool, python: str = sys.executable, **environment: str) -> Iterator[Callable]:
    """A new Python, as a function `call(func, *args)`. `func` has to be in a module beside this."""
    env = {**os.environ, "TORCHINC": str(int(hooked)), "TORCHINC_DEVICE": ""}
    env.update(environment if hooked else {})
    ours, theirs = Pipe()
    command = [python, __file__, str(theirs.fileno())]

    def call(func: Callable, *args: Any) -> Any:
        ours.send((Path(sys.modules[func.__module__].__file__).stem, func.__name__, args))
        return ours.recv()

    with subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        yield call


def in_child(func: Callable, *args: Any, hooked: bool, **environment: str) -> Any:
    with child(hooked=hooked, **environment) as call:
        return call(func, *args)


def from_checkout(folder: Path) -> dict[str, str]:
    """The environment in which `in_child` runs another version of torchinc."""
    return {
        "PYTHONPATH": os.pathsep.join([str(folder.resolve()), os.environ.get("PYTHONPATH", "")])
    }


def median_seconds(work: Callable[[], Any]) -> float:
    """Of at least two runs, and at least a second's worth."""
    seconds: list[float] = []
    while len(seconds) < _MIN_REPEATS or sum(seconds) < _MIN_SECONDS:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def resident_megabytes(field: str = "VmRSS") -> float:
    """From Linux's /proc. "VmHWM" is the peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def extra_megabytes(work: Callable[[], Any]) -> tuple[float, Any]:
    """How far resident memory rises above its present level, and the work's result."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, result = resident_megabytes(), work()
    return resident_megabytes("VmHWM") - before, result


if __name__ == "__main__":
    parent = Connection(int(sys.argv[1]))
    while True:
        try:
            module_name, func_name, arguments = parent.recv()
        except EOFError:
            break
        parent.send(getattr(__import__(module_name), func_name)(*arguments))
