"""numpy's indexing. The tensors here are of signed or floating types."""

import operator
from types import NoneType
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .dtypes import moved, widened
from .host import CPU, readable


class Key(NamedTuple):
    """An index in parts: axes to reverse, then slices, then arrays of positions, and last the
    result's axes that numpy puts first and torch doesn't."""

    flips: list[int]
    basic: tuple[Any, ...]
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


def _checked_positions(item: Tensor, size: int, axis: int) -> Tensor:
    """Checked where they are: on the host that is free, and a device would abort on a bad one."""
    if item.is_floating_point() or item.is_complex():
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    positions = widened(item).long()
    if positions.numel():
        for bound in torch.stack(positions.aminmax()).cpu().tolist():
            if not -size <= bound < size:
                raise IndexError(f"index {bound} is out of bounds for axis {axis} with size {size}")
    return positions


def parse(index: tuple[Any, ...], X: Tensor) -> Key:
    items = list(map(_normalized, index))
    spare = X.ndim - sum(map(_axes_used, items))
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices, or ellipses, for an array of {X.ndim} dimensions")
    has_arrays = any(isinstance(item, Tensor) for item in items)
    flips, axis, whole = [], 0, slice(None)
    basic: list[Any] = []
    advanced: list[Any] = []
    for item in items:
        used = spare if item is ... else _axes_used(item)
        if item is None or item is ...:
            basic += [None] if item is None else [whole] * used
            advanced += [whole] * (1 if item is None else used)
        elif isinstance(item, slice):
            steps = range(X.shape[axis])[item]
            if steps.step < 0 and len(steps) > 1:
                flips.append(axis)
                last = X.shape[axis] - 1
                steps = range(last - steps.start, last - steps.stop, -steps.step)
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
            advanced.append(moved(_checked_positions(positions, X.shape[axis], axis), X.device))
        else:
            basic.append(item)
        axis += used
    if not has_arrays:
        return Key(flips, tuple(basic), ())
    shape = _common_shape([item for item in advanced if item is not whole])
    # torch would take a 0-d tensor for an integer.
    advanced = [item if item is whole else item.expand(shape) for item in advanced]
    # Index arrays that are apart put their axes first. For numpy even an empty `...` parts them.
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor | int)]
    axes = [at for at, item in enumerate(advanced) if item is not whole]
    only_for_numpy = places[-1] - places[0] >= len(places) and axes[-1] - axes[0] < len(axes)
    to_front = range(axes[0], axes[0] + len(shape)) if only_for_numpy else ()
    return Key(flips, tuple(basic), tuple(advanced), tuple(to_front))


def _common_shape(positions: list[Tensor]) -> tuple[int, ...]:
    try:
        return numpy.broadcast_shapes(*(item.shape for item in positions))
    except ValueError as error:
        raise IndexError(f"indexing arrays could not be broadcast together: {error}") from None


def read(X: Tensor, key: Key) -> Tensor:
    """A view, unless the key has flips or arrays."""
    part = (X.flip(key.flips) if key.flips else X)[key.basic]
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


def write_cells(X: Tensor, cells: Tensor, values: Tensor) -> None:
    """Assign to cells that are numbered in C order. Of repeated ones the last wins, as in numpy."""
    cells, values = cells.reshape(-1), fitted(values, cells.shape).reshape(-1)
    if cells.numel() == 0:
        return
    order = cell_numbers(cells)
    last = order.new_zeros(X.numel()).scatter_reduce_(0, cells, order, "amax")
    updated = X.reshape(-1).index_put((cells,), values[last[cells]])
    X.copy_(updated.view(X.shape))


def write(X: Tensor, key: Key, values: Tensor) -> None:
    """Assign by a key that has arrays."""
    if values.ndim == 0 and not key.flips:  # Then it doesn't matter which of repeated ones wins.
        X[key.basic][key.advanced] = values.clone()
    else:
        write_cells(X, read(cell_numbers(X), key), values)
