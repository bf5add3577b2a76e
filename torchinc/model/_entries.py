"""Reading thinc's message: what it has for each node, and whether that is well formed."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy

from .._arrays.bridge import to_numpy
from .._storage.decoding import MAX_DIMENSION
from ..types._nested import convert_recursive


class Entry(NamedTuple):
    """What was saved of one node."""

    name: str
    dims: dict[str, int | None]
    refs: dict[str, int | None]
    attrs: dict[str, bytes]
    params: dict[str, Any]
    shims: list[bytes]


def split(message: Any) -> list[Entry]:
    """The entries as they are, which may have `faults`."""
    try:
        columns = [message[key] for key in ("nodes", "attrs", "params", "shims")]
        return [
            Entry(info["name"], info["dims"], info["refs"], *rest)
            for info, *rest in zip(*columns, strict=True)
        ]
    except (TypeError, LookupError, ValueError):
        raise ValueError(
            "Cannot deserialize model: the data is not a saved model, or is from thinc before 8.0."
        ) from None


def read(message: Any, node_count: int) -> list[Entry]:
    """Well-formed entries, whose parameters are arrays or None."""
    entries = split(message)
    if len(entries) != node_count:
        raise ValueError(
            "Cannot deserialize model: mismatched structure. "
            f"The data has {len(entries)} nodes, and the model {node_count}."
        )
    for position, entry in enumerate(entries):
        for fault in faults(entry, node_count):
            raise ValueError(
                f"Cannot deserialize model: the data for node {position} is damaged: {fault}."
            )
    return list(map(with_arrays, entries))


def faults(entry: Entry, node_count: int) -> Iterator[str]:
    """Why no node could load the entry."""
    for field, value, kind in zip(entry._fields, entry, (str, *[dict] * 4, list | tuple)):
        if not isinstance(value, kind):
            yield f"it has a {type(value).__name__} as its {field}"
            return
    for name, size in entry.dims.items():
        if size is not None and not _is_size(size):
            yield f"dimension '{name}' is not a number up to {MAX_DIMENSION:,}"
    for name, at in entry.refs.items():
        if at is not None and not (type(at) is int and 0 <= at < node_count):
            yield f"reference '{name}' is not to a node of the model"
    for name, param in entry.params.items():
        if param is not None and not _is_weights(param):
            yield f"parameter '{name}' is not a number, an array of plain values, or a list of such"


def with_arrays(entry: Entry) -> Entry:
    params = {name: None if p is None else _as_array(p) for name, p in entry.params.items()}
    return entry._replace(params=params)


def _has_shape(value: Any) -> bool:
    return hasattr(value, "shape")


def _as_array(param: Any) -> Any:
    if _has_shape(param):
        return param
    return numpy.array(convert_recursive(_has_shape, to_numpy, param))


def _is_size(size: Any) -> bool:
    return isinstance(size, Real) and -MAX_DIMENSION <= float(size) <= MAX_DIMENSION


def _is_weights(param: Any) -> bool:
    if isinstance(param, str | bytes):
        return False
    try:
        array = _as_array(param)
    except ValueError:  # Rows of unequal lengths.
        return False
    # An array of objects is saved as their addresses.
    return not getattr(array.dtype, "hasobject", False) and all(map(_is_size, array.shape))
