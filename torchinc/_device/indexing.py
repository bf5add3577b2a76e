"""numpy's indexing. The tensors here are of signed or floating types."""

import operator
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .dtypes import moved, widened
from .host import readable


class Key(NamedTuple):
    """An index in three parts: axes to reverse, then slices, then arrays of positions."""

    flips: list[int]
    basic: tuple[Any, ...]
    advanced: tuple[Any, ...]


def _normalized(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice | Tensor):
        return item
    if isinstance(item, int | numpy.integer) and not isinstance(item, bool):
        return operator.index(item)
    array = numpy.asarray(item)
    return readable(array.astype("int64") if isinstance(item, list) and not array.size else array)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == torch.bool


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _checked_positions(item: Tensor, size: int, axis: int) -> Tensor:
    """Checked where they are: on the host that is free, and a device would abort on a bad one."""
    if item.is_floating_point():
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
        elif _is_mask(item):
            if item.ndim == 0:
                raise NotImplementedError("Device arrays don't support a lone boolean as an index.")
            if item.shape != X.shape[axis : axis + used]:
                raise IndexError(
                    f"boolean index of shape {tuple(item.shape)} doesn't fit axis {axis}"
                )
            basic += [whole] * used
            advanced += [moved(part, X.device) for part in item.nonzero().unbind(1)]
        elif has_arrays:  # Then numpy counts an integer as an array, which can reorder the axes.
            basic.append(whole)
            positions = _checked_positions(torch.as_tensor(item), X.shape[axis], axis)
            advanced.append(moved(positions, X.device))
        else:
            basic.append(item)
        axis += used
    if not has_arrays:
        return Key(flips, tuple(basic), ())
    shape = _common_shape([item for item in advanced if item is not whole])
    # torch would take a 0-d tensor for an integer.
    advanced = [item if item is whole else item.expand(shape) for item in advanced]
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor | int)]
    parted = any(item is ... for item in items[places[0] : places[-1]])
    if parted and not spare and advanced[0] is whole:  # numpy would reorder the axes, torch not.
        raise NotImplementedError("Device arrays don't support an empty ... between index arrays.")
    return Key(flips, tuple(basic), tuple(advanced))


def _common_shape(positions: list[Tensor]) -> tuple[int, ...]:
    try:
        return numpy.broadcast_shapes(*(item.shape for item in positions))
    except ValueError as error:
        raise IndexError(f"indexing arrays could not be broadcast together: {error}") from None


def read(X: Tensor, key: Key) -> Tensor:
    """A view, unless the key has flips or arrays."""
    part = (X.flip(key.flips) if key.flips else X)[key.basic]
    return part[key.advanced] if key.advanced else part


def cell_numbers(X: Tensor) -> Tensor:
    return torch.arange(X.numel(), device=X.device).view(X.shape)


def fitted(values: Tensor, shape: torch.Size) -> Tensor:
    """Values broadcast for assignment, which drops leading axes of size one."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if values.shape != shape and numpy.broadcast_shapes(values.shape, shape) != shape:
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
    if key.flips or key.advanced:
        write_cells(X, read(cell_numbers(X), key), values)
    else:
        target = X[key.basic]
        # The values may overlap the target, which numpy allows and torch doesn't.
        target.copy_(fitted(values.clone(), target.shape))
