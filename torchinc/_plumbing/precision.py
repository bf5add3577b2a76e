"""The precision that the user has chosen for wrapped torch modules. It loads no torch."""

import os
from contextvars import ContextVar

VARIABLE = "TORCHINC_PRECISION"
PRECISIONS = "float32", "bfloat16"
_in_context: ContextVar[str | None] = ContextVar("precision", default=None)


def checked(name: str, source: str) -> str:
    if name not in PRECISIONS:
        raise ValueError(f"{source} has to be {' or '.join(PRECISIONS)}, got {name!r}.")
    return name


def chosen_precision() -> str:
    return _in_context.get() or checked(os.environ.get(VARIABLE) or PRECISIONS[0], VARIABLE)


class use_precision:
    """Multiply in "float32" or "bfloat16" within wrapped torch modules, in this thread or task.

    The choice holds from the call on. As a `with` block, it ends with the block. It overrides
    TORCHINC_PRECISION, which reaches every thread and child process. Weights, gradients and outputs
    stay float32, and so does everything on hardware that has no fast bfloat16.
    """

    def __init__(self, precision: str) -> None:
        self._outer = _in_context.get()
        self._precision = checked(precision, "The precision")
        _in_context.set(precision)

    def __enter__(self) -> None:
        _in_context.set(self._precision)

    def __exit__(self, *exception: object) -> None:
        _in_context.set(self._outer)
