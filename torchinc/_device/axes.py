"""Checks of `axis` and `order` arguments."""

import importlib

import numpy

# numpy 1 is supported for MXNet's sake, which runs on nothing later.
_is_numpy_1 = numpy.__version__.startswith("1.")
_home = importlib.import_module("numpy.core.numeric" if _is_numpy_1 else "numpy.lib.array_utils")
normalize_axis_index, normalize_axis_tuple = _home.normalize_axis_index, _home.normalize_axis_tuple


def is_fortran(order: str, others: str = "C") -> bool:
    """Whether the order is "F". The others are those that the caller may take for "C"."""
    if order != "F" and order not in tuple(others):
        raise NotImplementedError(f"Device arrays don't support order={order!r} here. Use 'C'.")
    return order == "F"
