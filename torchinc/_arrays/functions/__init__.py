"""The torch forms of numpy's functions.

Each takes the namespace `xp`, and then numpy's parameters under numpy's names and in its order. It
may leave out the last ones, or raise NotImplementedError: the call then goes through the host. To
add one, write it in the module of its family and name it in that module's `FORMS`.
"""

from collections.abc import Callable
from typing import Any

import numpy

from . import creation, editing, fft, joining, linalg, ordering, products, selection, totals, views

# The families, by the module of numpy's that has their names, and whether they take complex values.
_FAMILIES = (
    *((family, numpy, True) for family in (creation, views, joining, editing, products)),
    *((family, numpy, False) for family in (selection, ordering, totals)),
    (linalg, numpy.linalg, False),
    (fft, numpy.fft, True),
)


def _find(home: Any, path: str) -> Any:
    for name in path.split("."):
        home = getattr(home, name, None)  # numpy 1 lacks some, and only needs this to import.
    return home


FORMS: dict[Any, tuple[Callable[..., Any], bool]] = {
    _find(home, name): (form, takes_complex)
    for family, home, takes_complex in _FAMILIES
    for name, form in family.FORMS.items()
}
