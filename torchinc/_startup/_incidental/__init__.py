"""Names that a thinc module holds only because it imports them.

Plugins write `from thinc.types import Tuple` and `from thinc.layers.embed import get_width`. Each
of our modules finds such names on demand, so they stay out of `__all__` and out of a type checker's
sight. The look-up is by string, and only ever for a plugin: none of our code uses these names.

This package's name has an underscore because thinc's tests expect `layers` and `shims` to export
every other name that they import.
"""

import importlib
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from .names import BY_MODULE

_MODULES = (
    "catalogue confection contextlib copy functools inspect itertools math numpy os platform "
    "random srsly sys tempfile threading torch warnings"
)
_MEMBERS = {
    "abc": "abstractmethod",
    "collections": "defaultdict",
    "confection.validation": "Schema ValidationError validate_type",
    "contextvars": "ContextVar",
    "ctypes": "c_uint64",
    "dataclasses": "dataclass",
    "io": "BytesIO",
    "murmurhash": "hash_unicode",
    "mypy.errors": "Errors",
    "mypy.nodes": "MypyFile NameExpr",
    "mypy.options": "Options",
    "packaging.version": "Version",
    "pathlib": "Path",
    "torchinc.backends.cblas": "CBlas",
    "torchinc.layers.array_getitem": "ints_getitem",
    "torchinc.types": "Generator",
}
_SOURCES = {
    **{name: name for name in _MODULES.split()},
    **{name: f"{home}:{name}" for home, names in _MEMBERS.items() for name in names.split()},
    "cblas": "torchinc.backends.cblas",
    "linalg": "torchinc.backends.linalg",
    "mx": "torchinc.compat:mxnet",
    "search": "torchinc.extra.search",
    "tf": "torchinc.compat:tensorflow",
    "types": "torchinc.types",
}
# Any other name comes from the first of these that has it.
_SEARCHED = (
    "typing",
    *(f"torchinc.{name}" for name in ("compat", "types", "util", "backends", "api")),
    *(f"torchinc.{name}" for name in ("initializers", "layers.pytorchwrapper")),
)


@cache
def _names_by_module() -> dict[str, list[str]]:
    _, *parts = re.split(r"^(\S+):", BY_MODULE, flags=re.MULTILINE)
    return {f"torchinc.{module}": names.split() for module, names in zip(parts[::2], parts[1::2])}


def serve(package: str) -> None:
    """Have this module, and those of its submodules that are loaded, answer to thinc's names."""
    for name in _names_by_module():
        if f"{name}.".startswith(f"{package}.") and name in sys.modules:
            look_up: Callable[[str], Any] = partial(_find, name)
            vars(sys.modules[name])["__getattr__"] = look_up


def _find(module: str, name: str) -> Any:
    missing = f"module {module!r} has no attribute {name!r}"
    if name not in _names_by_module()[module]:
        raise AttributeError(missing)
    if name in _SOURCES:
        try:
            return resolve_name(_SOURCES[name])
        except ImportError as error:  # Such as thinc's compiled modules, where it isn't installed.
            raise AttributeError(f"{missing}: {error}") from error
    for home in map(vars, map(importlib.import_module, _SEARCHED)):
        if name in home:
            return home[name]
    raise AttributeError(missing)
