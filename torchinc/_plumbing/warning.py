"""Warnings that point at the user's line, however deep in torchinc they arise."""

import sys
import warnings
from typing import Any


def warn_caller(message: str) -> None:
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "torchinc":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
