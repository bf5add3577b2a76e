"""Environment variables that turn a feature off, and that are read on each call."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

# `os.environ.get` takes three Python calls and an exception to find that a variable is unset.
_environment: Any = os.environ


def _is_zero(name: str) -> Callable[[], bool]:
    entry = _environment.encodekey(name), _environment.encodevalue("0")
    return partial(_environment._data.items().__contains__, entry)


is_fusion_off = _is_zero("TORCHINC_FUSION")
is_parser_off = _is_zero("TORCHINC_PARSER")
