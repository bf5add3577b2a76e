"""numpy's indexing. The tensors here are of signed or floating types."""

import operator
from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .dtypes import moved, unsigned_to_int64
from .host import CPU, readable

Range = tuple[int, int] | None


class ParsedIndex(NamedTuple):
    """An index as the steps that apply it, in order."""

    basic: tuple[Any, ...]  # Integers, None, and slices with positive steps.
    flips: list[int]  # The axes of that result to reverse.
    advanced: tuple[Any, ...]  # Index arrays and full slices. Empty if there are no arrays.
    to_front: tuple[int, ...] = ()  # The result's axes that numpy puts first and torch doesn't.


def is_simple(index: Any) -> bool:
    """Whether this is only integers and plain slices, which torch reads as numpy does."""
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            if item.step is not None or not _are_bounds(type(item.start), type(item.stop)):
                return False
        elif type(item) is not int and item is not None:
            return False
    return True


def _are_bounds(start: type, stop: type) -> bool:
    return (start is int or start is NoneType) and (stop is int or stop is NoneType)


def _normalized(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice | Tensor):
        return item
    if hasattr(item, "__index__") and not isinstance(item, bool | numpy.bool_ | numpy.ndarray):
        return operator.index(item)
    array = numpy.asarray(item)
    if not array.size and not isinstance(item, numpy.ndarray):
        array = array.astype("int64")
    if array.dtype.kind not in "biu":
        raise IndexError(f"An index must be of integers or booleans, got dtype {array.dtype}.")
    return readable(array)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == torch.bool


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _checked_indices(item: Tensor, size: int, axis: int, known: Range) -> Tensor:
    """int64 indices, checked before any upload. A device would abort on one out of bounds."""
    if item.is_floating_point() or item.is_complex():
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    indices = unsigned_to_int64(item).long()
    if indices.numel() and not (known and -size <= known[0] and known[1] < size):
        for bound in torch.stack(indices.aminmax()).cpu().tolist():
            if not -size <= bound < size:
                raise IndexError(f"index {bound} is out of bounds for axis {axis} with size {size}")
    return indices


def parse(index: tuple[Any, ...], X: Tensor, ranges: Sequence[Range]) -> ParsedIndex:
    """ranges: for each item, inclusive bounds on its values, if they are known."""
    items = list(map(_normalized, index))
    ellipsis_axes = X.ndim - sum(map(_axes_used, items))
    if ellipsis_axes < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices, or ellipses, for an array of {X.ndim} dimensions")
    has_arrays = any(isinstance(item, Tensor) for item in items)
    flips, axis, full = [], 0, slice(None)
    basic: list[Any] = []
    advanced: list[Any] = []
    for item, known in zip(items, ranges):
        used = ellipsis_axes if item is ... else _axes_used(item)
        if item is None or item is ...:
            basic += [None] if item is None else [full] * used
            advanced += [full] * (1 if item is None else used)
        elif isinstance(item, slice):
            selected = range(X.shape[axis])[item]
            if selected.step < 0 and len(selected) > 1:
                flips.append(len(advanced))
                selected = selected[::-1]
            basic.append(
                slice(selected[0], selected[-1] + 1, abs(selected.step)) if selected else slice(0)
            )
            advanced.append(full)
        elif _is_mask(item) and item.ndim == 0:  # A new axis, of size 1 if true and 0 if false.
            basic.append(None)
            advanced.append(torch.arange(int(item), device=X.device))
        elif _is_mask(item):
            if item.shape != X.shape[axis : axis + used]:
                raise IndexError(
                    f"boolean index of shape {tuple(item.shape)} doesn't fit axis {axis}"
                )
            basic += [full] * used
            advanced += [moved(part, X.device) for part in item.nonzero().unbind(1)]
        elif has_arrays:  # Then numpy counts an integer as an array, which can reorder the axes.
            basic.append(full)
            indices = item if isinstance(item, Tensor) else torch.tensor(item, device=CPU)
            indices = _checked_indices(indices, X.shape[axis], axis, known)
            advanced.append(moved(indices, X.device))
        else:
            basic.append(item)
        axis += used
    if not has_arrays:
        return ParsedIndex(tuple(basic), flips, ())
    shape = _common_shape([item for item in advanced if item is not full])
    # torch would take a 0-d tensor for an integer.
    advanced = [item if item is full else item.expand(shape) for item in advanced]
    # Non-adjacent index arrays put their axes first. In numpy even an empty `...` separates them.
    item_numbers = [at for at, item in enumerate(items) if isinstance(item, Tensor | int)]
    axes = [at for at, item in enumerate(advanced) if item is not full]
    only_for_numpy = item_numbers[-1] - item_numbers[0] >= len(item_numbers) and axes[-1] - axes[
        0
    ] < len(axes)
    to_front = range(axes[0], axes[0] + len(shape)) if only_for_numpy else ()
    return ParsedIndex(tuple(basic), flips, tuple(advanced), tuple(to_front))


def _common_shape(indices: list[Tensor]) -> tuple[int, ...]:
    try:
        return numpy.broadcast_shapes(*(item.shape for item in indices))
    except ValueError as error:
        raise IndexError(f"indexing arrays could not be broadcast together: {error}") from None


def read(X: Tensor, parsed: ParsedIndex) -> Tensor:
    """A view, unless the index has flips or arrays."""
    part = X[parsed.basic].flip(parsed.flips) if parsed.flips else X[parsed.basic]
    part = part[parsed.advanced] if parsed.advanced else part
    return (
        part.movedim(parsed.to_front, tuple(range(len(parsed.to_front))))
        if parsed.to_front
        else part
    )


def flat_indices(X: Tensor) -> Tensor:
    return torch.arange(X.numel(), device=X.device).view(X.shape)


def broadcast_for_assignment(values: Tensor, shape: torch.Size) -> Tensor:
    """Values broadcast for assignment, which drops leading axes of size one."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if values.shape == shape:
        return values
    if values.ndim and numpy.broadcast_shapes(values.shape, shape) != shape:
        shapes = f"{tuple(values.shape)} into shape {tuple(shape)}"
        raise ValueError(f"could not broadcast input array from shape {shapes}")
    return values.expand(shape)


def fill(X: Tensor, mask: Tensor, number: Tensor) -> None:
    """Assign through a mask of the first axes, without waiting to learn what it selects."""
    X.copy_(torch.where(mask[(..., *[None] * (X.ndim - mask.ndim))], number, X))


def write(X: Tensor, parsed: ParsedIndex, values: Tensor) -> None:
    """Assign by an index that has arrays. Its cost is in proportion to what it selects."""
    part = X[parsed.basic]
    axes = [axis for axis, item in enumerate(parsed.advanced) if isinstance(item, Tensor)]
    others = [axis for axis in range(part.ndim) if axis not in axes]
    target, index_shape = part.permute(*axes, *others), parsed.advanced[axes[0]].shape
    indices = tuple(parsed.advanced[axis].reshape(-1) for axis in axes)
    if values.ndim == 0:  # Then it doesn't matter which write to a repeated index wins.
        target[indices] = values.clone()
        return
    # Among the values' axes, those of the index arrays come first unless the arrays are adjacent.
    start = axes[0] if axes[-1] - axes[0] < len(axes) and not parsed.to_front else 0
    rest = target.shape[len(axes) :]
    rows = broadcast_for_assignment(values, rest[:start] + index_shape + rest[start:])
    rows = rows.movedim(
        tuple(range(start, start + len(index_shape))), tuple(range(len(index_shape)))
    )
    rows = rows.reshape(index_shape.numel(), *rest)
    if rows.numel():
        rows = rows[_last_occurrences(indices, target.shape)]
        target[indices] = (
            rows.flip([1 + others.index(a) for a in parsed.flips]) if parsed.flips else rows
        )


def _last_occurrences(indices: tuple[Tensor, ...], sizes: torch.Size) -> Tensor:
    """For each index, its last occurrence. In numpy the last write wins, and in torch any may."""
    flat = indices[0] % sizes[0]
    for along_axis, size in zip(indices[1:], sizes[1:]):
        flat = flat * size + along_axis % size
    ordered, order = flat.sort(stable=True)
    return order[torch.searchsorted(ordered, flat, right=True) - 1]
