"""Swapping the arrays in a batch for tensors, and back, whatever its form."""

from collections.abc import Iterator
from typing import Any

from .._arrays.bridge import is_array
from ..layers._batches import map_data
from ..types import ArgsKwargs, Padded, Ragged


def with_arrays(batch: Any, arrays: Iterator[Any]) -> Any:
    return map_data(lambda _: next(arrays), batch)


def gradients_for(X: Any, dX: Any) -> Iterator[Any]:
    """For each array of X, its part of dX. That is None where a layer gave nothing for it."""
    if is_array(X):
        yield dX if is_array(dX) else None
    elif isinstance(X, Ragged | Padded):
        yield dX.data if isinstance(dX, Ragged | Padded) else None
    elif isinstance(X, dict | ArgsKwargs):
        given = dict(dX.items()) if isinstance(dX, dict | ArgsKwargs) else {}
        for key, item in X.items():
            yield from gradients_for(item, given.get(key))
    elif isinstance(X, list | tuple):
        has_each = (isinstance(dX, list | tuple) or is_array(dX)) and len(dX) == len(X)
        for position, item in enumerate(X):
            yield from gradients_for(item, dX[position] if has_each else None)
