"""Where pickles made by 10.0.0.1 look for some functions of `ops.xp`."""

import functools
from typing import Any

_NAMES = "append broadcast_to column_stack diff flip moveaxis nan_to_num pad roll tril triu"


def _call(name: str, xp: Any, /, *args: Any, **options: Any) -> Any:
    return getattr(xp, name)(*args, **options)


globals().update({name: functools.partial(_call, name) for name in _NAMES.split()})
