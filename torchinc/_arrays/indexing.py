"""numpy's indexing. The tensors here are of signed or floating types."""

import operator
from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .dtypes import moved, widened
from .host import CPU, readable

Range = tuple[int, int] | None


class Key(NamedTuple):
    """An index in parts: slices, then the axes of their result to reverse, then arrays of
    positions, and last the result's axes that numpy puts first and torch doesn't."""

    basic: tuple[Any, ...]
    flips: list[int]
    advanced: tuple[Any, ...]
    to_front: tuple[int, ...] = ()


def is_forward(index: Any) -> bool:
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


def _checked_positions(item: Tensor, size: int, axis: int, known: Range) -> Tensor:
    """Checked where they are: on the host that is free, and a device would abort on a bad one."""
    if item.is_floating_point() or item.is_complex():
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    positions = widened(item).long()
    if positions.numel() and not (known and -size <= known[0] and known[1] < size):
        for bound in torch.stack(positions.aminmax()).cpu().tolist():
            if not -size <= bound < size:
                raise IndexError(f"index {bound} is out of bounds for axis {axis} with size {size}")
    return positions


def parse(index: tuple[Any, ...], X: Tensor, ranges: Sequence[Range]) -> Key:
    """ranges: for each item, the bounds that its values are known to keep."""
    items = list(map(_normalized, index))
    spare = X.ndim - sum(map(_axes_used, items))
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices, or ellipses, for an array of {X.ndim} dimensions")
    has_arrays = any(isinstance(item, Tensor) for item in items)
    flips, axis, whole = [], 0, slice(None)
    basic: list[Any] = []
    advanced: list[Any] = []
    for item, known in zip(items, ranges):
        used = spare if item is ... else _axes_used(item)
        if item is None or item is ...:
            basic += [None] if item is None else [whole] * used
            advanced += [whole] * (1 if item is None else used)
        elif isinstance(item, slice):
            steps = range(X.shape[axis])[item]
            if steps.step < 0 and len(steps) > 1:
                flips.append(len(advanced))
                steps = steps[::-1]
            basic.append(slice(steps[0], steps[-1] + 1, abs(steps.step)) if steps else slice(0))
            advanced.append(whole)
        elif _is_mask(item) and item.ndim == 0:  # A new axis, with its one position or none.
            basic.append(None)
            advanced.append(torch.arange(int(item), device=X.device))
        elif _is_mask(item):
            if item.shape != X.shape[axis : axis + used]:
                raise IndexError(
                    f"boolean index of shape {tuple(item.shape)} doesn't fit axis {axis}"
                )
            basic += [whole] * used
            advanced += [moved(part, X.device) for part in item.nonzero().unbind(1)]
        elif has_arrays:  # Then numpy counts an integer as an array, which can reorder the axes.
            basic.append(whole)
            positions = item if isinstance(item, Tensor) else torch.tensor(item, device=CPU)
            positions = _checked_positions(positions, X.shape[axis], axis, known)
            advanced.append(moved(positions, X.device))
        else:
            basic.append(item)
        axis += used
    if not has_arrays:
        return Key(tuple(basic), flips, ())
    shape = _common_shape([item for item in advanced if item is not whole])
    # torch would take a 0-d tensor for an integer.
    advanced = [item if item is whole else item.expand(shape) for item in advanced]
    # Index arrays that are apart put their axes first. For numpy even an empty `...` parts them.
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor | int)]
    axes = [at for at, item in enumerate(advanced) if item is not whole]
    only_for_numpy = places[-1] - places[0] >= len(places) and axes[-1] - axes[0] < len(axes)
    to_front = range(axes[0], axes[0] + len(shape)) if only_for_numpy else ()
    return Key(tuple(basic), flips, tuple(advanced), tuple(to_front))


def _common_shape(positions: list[Tensor]) -> tuple[int, ...]:
    try:
        return numpy.broadcast_shapes(*(item.shape for item in positions))
    except ValueError as error:
        raise IndexError(f"indexing arrays could not be broadcast together: {error}") from None


def read(X: Tensor, key: Key) -> Tensor:
    """A view, unless the key has flips or arrays."""
    part = X[key.basic].flip(key.flips) if key.flips else X[key.basic]
    part = part[key.advanced] if key.advanced else part
    return part.movedim(key.to_front, tuple(range(len(key.to_front)))) if key.to_front else part


def cell_numbers(X: Tensor) -> Tensor:
    return torch.arange(X.numel(), device=X.device).view(X.shape)


def fitted(values: Tensor, shape: torch.Size) -> Tensor:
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
    """Assign through a mask of the first axes, without waiting to learn which cells it picks."""
    X.copy_(torch.where(mask[(..., *[None] * (X.ndim - mask.ndim))], number, X))


def write(X: Tensor, key: Key, values: Tensor) -> None:
    """Assign by a key that has arrays. The work is in proportion to the cells that it picks."""
    part = X[key.basic]
    axes = [axis for axis, item in enumerate(key.advanced) if isinstance(item, Tensor)]
    others = [axis for axis in range(part.ndim) if axis not in axes]
    target, picks = part.permute(*axes, *others), key.advanced[axes[0]].shape
    positions = tuple(key.advanced[axis].reshape(-1) for axis in axes)
    if values.ndim == 0:  # Then it doesn't matter which of repeated ones wins.
        target[positions] = values.clone()
        return
    # Among the values' axes, those of the index arrays come first unless the arrays are adjacent.
    start = axes[0] if axes[-1] - axes[0] < len(axes) and not key.to_front else 0
    rest = target.shape[len(axes) :]
    rows = fitted(values, rest[:start] + picks + rest[start:])
    rows = rows.movedim(tuple(range(start, start + len(picks))), tuple(range(len(picks))))
    rows = rows.reshape(picks.numel(), *rest)
    if rows.numel():
        rows = rows[_last_with_same_position(positions, target.shape)]
        target[positions] = (
            rows.flip([1 + others.index(a) for a in key.flips]) if key.flips else rows
        )


def _last_with_same_position(positions: tuple[Tensor, ...], sizes: torch.Size) -> Tensor:
    """Of repeated positions the last wins in numpy, and any in torch. So all get its value."""
    cells = positions[0] % sizes[0]
    for along_axis, size in zip(positions[1:], sizes[1:]):
        cells = cells * size + along_axis % size
    ordered, order = cells.sort(stable=True)
    return order[torch.searchsorted(ordered, cells, right=True) - 1]
