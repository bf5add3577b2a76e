"""Swapping the arrays in a batch for tensors, and back, whatever its form."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from .._nested import convert_recursive
from ..layers._batches import is_array, is_batch
from ..types import ArgsKwargs, Padded, Ragged


def map_data(
    convert: Callable[[Any], Any], batch: Any, convert_layout: Callable[[Any], Any] | None = None
) -> Any:
    """Convert each array of data. `convert_layout` is for the lengths and indices beside them."""

    def convert_item(item: Any) -> Any:
        if is_array(item):
            return convert(item)
        twin = copy.copy(item)
        twin.data = convert(item.data)
        for field in (
            {"lengths", "size_at_t", "indices"} & vars(item).keys() if convert_layout else ()
        ):
            setattr(twin, field, convert_layout(getattr(item, field)))  # type: ignore[misc]
        return twin

    return convert_recursive(is_batch, convert_item, batch)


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
