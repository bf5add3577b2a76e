"""Checks of `axis` and `order` arguments."""

import importlib
from typing import Any

import numpy

# numpy 1 is supported because MXNet needs it.
_is_numpy_1 = numpy.__version__.startswith("1.")
_module = importlib.import_module("numpy.core.numeric" if _is_numpy_1 else "numpy.lib.array_utils")
normalize_axis_index, normalize_axis_tuple = (
    _module.normalize_axis_index,
    _module.normalize_axis_tuple,
)


def index_on_axis(axis: int, ndim: int, item: Any) -> tuple[Any, ...]:
    """The index that has `item` on this axis, and full slices before it."""
    return (*[slice(None)] * normalize_axis_index(axis, ndim), item)


def order_letter(order: str | None, allowed: str, default: str = "C") -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be a string, got {order!r}")
    if order.upper() not in tuple(allowed):
        raise ValueError(f"order must be one of {', '.join(allowed)}, got {order!r}")
    return order.upper()
