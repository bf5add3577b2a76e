"""Looking inside nested lists, tuples, dicts and batches."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from . import ArgsKwargs, Padded, Ragged


def convert_recursive(
    is_match: Callable[[Any], bool], convert_item: Callable[[Any], Any], obj: Any
) -> Any:
    """Rebuild nested lists, tuples, dicts and ArgsKwargs, with each match converted."""

    def rebuild(value: Any) -> Any:
        if is_match(value):
            return convert_item(value)
        if isinstance(value, ArgsKwargs):
            return ArgsKwargs.from_items(map(rebuild, value.items()))
        if isinstance(value, dict):
            return {rebuild(key): rebuild(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(rebuild, value))
        return tuple(map(rebuild, value)) if isinstance(value, tuple) else value

    return rebuild(obj)


def iterate_recursive(is_match: Callable[[Any], bool], obj: Any) -> Iterator[Any]:
    """Yield the matches that `convert_recursive` would convert, in the same order."""
    if is_match(obj):
        yield obj
    elif isinstance(obj, ArgsKwargs | dict | list | tuple):
        for part in obj if isinstance(obj, list | tuple) else obj.items():
            yield from iterate_recursive(is_match, part)


def shallow_copy(X: Any) -> Any:
    """The same arrays or Docs in new containers, for a callback: the caller may reuse its own."""
    if isinstance(X, list | tuple):
        return (list if isinstance(X, list) else tuple)(map(shallow_copy, X))
    return copy.copy(X) if hasattr(X, "lengths") and isinstance(X, Ragged | Padded) else X


def get_width(X: Any, *, dim: int = -1) -> int:
    """The size of a batch's last axis. For a vector of labels, it is the number of classes."""
    if isinstance(X, Ragged | Padded):
        X = X.data
    if isinstance(X, list | tuple):
        return get_width(X[0], dim=dim) if X else 0
    if not (hasattr(X, "shape") and hasattr(X, "ndim")):
        raise ValueError(
            f"Cannot get width of {type(X).__name__}: expected an array, Ragged, Padded or a list."
        )
    rank = len(X.shape)
    if rank > 1:
        return X.shape[dim]
    return int(X.max()) + 1 if rank == 1 else 0
