"""The torch implementations of numpy's functions.

Each takes the namespace `xp`, and then numpy's parameters under numpy's names and in its order. It
may leave out the last ones, or raise NotImplementedError: the call then falls back to the host. To
add one, write it in the module of its family and decorate it with `@REGISTRY.add`.
"""

from collections.abc import Callable
from typing import Any

import numpy

from . import (
    creation,
    editing,
    fft,
    joining,
    linalg,
    ordering,
    products,
    reducing,
    selection,
    views,
)

# Each family, the numpy module that has its functions, and whether it takes complex values.
_FAMILIES = (
    *((family, numpy, True) for family in (creation, views, joining, editing, products)),
    *((family, numpy, False) for family in (selection, ordering, reducing)),
    (linalg, numpy.linalg, False),
    (fft, numpy.fft, True),
)


def _find(module: Any, path: str) -> Any:
    for name in path.split("."):
        module = getattr(module, name, None)  # numpy 1 lacks some, and only needs this to import.
    return module


IMPLEMENTATIONS: dict[Any, tuple[Callable[..., Any], bool]] = {
    _find(module, name): (implementation, takes_complex)
    for family, module, takes_complex in _FAMILIES
    for name, implementation in family.REGISTRY.items()
}
