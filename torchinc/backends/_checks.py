"""Checks of shapes, ids and lengths, made before anything reaches a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import Array, to_numpy


def _incompatible(*arrays: Any) -> ValueError:
    shapes = " and ".join(str(tuple(array.shape)) for array in arrays)
    return ValueError(f"arrays have incompatible shapes: {shapes}")


def same_shape(*arrays: Any) -> None:
    for other in arrays[1:]:
        if other.shape != arrays[0].shape:
            raise _incompatible(arrays[0], other)


def broadcast(*tensors: Tensor) -> Sequence[Tensor]:
    if all(tensor.shape == tensors[0].shape for tensor in tensors):
        return tensors
    try:
        return torch.broadcast_tensors(*tensors)
    except RuntimeError:
        raise _incompatible(*tensors) from None


def broadcast_to(name: str, tensor: Tensor, expected: tuple[int, ...]) -> Tensor:
    try:
        return tensor.expand(expected)
    except RuntimeError:
        shape(name, tensor, expected)
        raise


def rank(name: str, array: Any, ndim: int) -> None:
    if array.ndim != ndim:
        raise ValueError(
            f"Provided '{name}' array should be {ndim}-dimensional, but found {array.ndim} "
            f"dimension(s): shape {tuple(array.shape)}."
        )


def shape(name: str, array: Any, expected: tuple[int, ...]) -> None:
    if array.shape != expected:
        raise ValueError(f"'{name}' should have shape {tuple(expected)}, got {tuple(array.shape)}.")


def id_range(ids: Tensor | numpy.ndarray, low: int, size: int, of: str) -> int:
    """Check that low <= id < size. Returns the smallest id."""
    if 0 in ids.shape:
        return 0
    bounds = torch.stack(ids.aminmax()).tolist() if isinstance(ids, Tensor) else None
    smallest, largest = bounds or (int(ids.min()), int(ids.max()))
    if smallest < low or largest >= size:
        culprit = largest if largest >= size else smallest
        raise IndexError(f"index {culprit} is out of bounds for {of} of size {size}")
    return smallest


def host_lengths(lengths: Any, *, allow_empty: bool = True) -> Array:
    """Sequence lengths as an int64 vector on the host, where they can be read without a stall."""
    given = to_numpy(lengths)
    rank("lengths", given, 1)
    checked = given.astype(numpy.int64)
    if given.dtype.kind not in "iu" and (checked != given).any():
        raise ValueError(f"sequence lengths must be whole numbers, got {given}")
    if min(checked.tolist(), default=1) < (0 if allow_empty else 1):
        bound = ">= 0" if allow_empty else "> 0"
        raise ValueError(f"all sequence lengths must be {bound}, got {checked.min()}")
    return checked


def rows_covered(
    lengths: Array, rows: int, *, exactly: bool = False, error: type[Exception] = IndexError
) -> int:
    """The lengths' total, which may fall short of the rows unless it has to match `exactly`."""
    # Python's integers can't overflow into a plausible total.
    total = sum(lengths if isinstance(lengths, list) else lengths.tolist())
    if total > rows or (exactly and total != rows):
        raise error(f"lengths must sum up to the number of rows: got {total} for {rows} rows")
    return total
