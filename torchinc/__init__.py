"""thinc's API on torch. `install()` makes `import thinc` resolve to this package.

With TORCHINC=1 every Python process imports this module at start-up, so it loads nothing heavy.
"""

import importlib
from typing import Any

from . import _threads
from ._hook import install
from .about import __version__

__all__ = ["__version__", "install", "registry"]

_threads.guard_forks()


def __getattr__(name: str) -> Any:
    if name == "registry":
        return importlib.import_module("torchinc.config").registry
    if name in ("compat", "config", "types"):  # A plain `import thinc` loads these too.
        return importlib.import_module(f"torchinc.{name}")
    raise AttributeError(f"module 'torchinc' has no attribute {name!r}")
