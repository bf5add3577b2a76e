"""thinc's API on torch. `install()` makes `import thinc` resolve to this package.

With TORCHINC=1 every Python process imports this module at start-up, so it loads nothing heavy.
"""

import importlib
from typing import Any

from ._startup import hook, moved, threads
from ._startup.hook import install
from .about import __version__

__all__ = ["__version__", "install", "registry"]

_SUBMODULES = (
    "api backends compat config extra initializers layers loss model mypy optimizers schedules "
    "shims types util"
)


def _adapt_spacy() -> None:
    from ._spacy import activate

    activate()


# Here, above every other module, because importing any of them runs this file first. So spaCy is
# adapted even if it is a pickle that turns the hook on.
hook.after_importing_spacy(_adapt_spacy)
moved.install()
threads.guard_forks()


def __getattr__(name: str) -> Any:
    if name == "registry":
        from .config import registry

        return registry
    if name == "numpy":  # thinc happens to import it.
        return importlib.import_module(name)
    if name in _SUBMODULES.split():  # Programs count on spaCy's having imported these.
        return importlib.import_module(f"torchinc.{name}")
    raise AttributeError(f"module 'torchinc' has no attribute {name!r}")
