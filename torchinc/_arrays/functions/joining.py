"""New arrays from the elements of others: joining, repeating, selecting and padding."""

import operator
from typing import Any

import numpy
import torch
from torch import Tensor

from .. import dtypes, reductions, ufuncs
from ..array import DeviceArray, as_result, operand, to_tensor
from ..axes import index_on_axis, normalize_axis_index, normalize_axis_tuple
from ..dtypes import apply_as_signed, as_signed, cast, from_signed
from ._registry import Registry

REGISTRY = Registry()


def _tensors(xp: Any, arrays: Any) -> list[Tensor]:
    tensors = [to_tensor(array, xp.device) for array in arrays]
    if not tensors:
        raise ValueError("need at least one array to concatenate")
    return tensors


def _concatenate(xp: Any, tensors: list[Tensor], axis: int | None, out: Any, dtype: Any) -> Any:
    if dtype is not None:
        wanted = dtypes.requested(dtype, xp.device)
        kinds = {ufuncs.promotion_type(tensor) for tensor in tensors}
        if out is not None or not all(numpy.can_cast(x, dtype, "same_kind") for x in kinds):
            raise NotImplementedError
        tensors = [cast(tensor, wanted) for tensor in tensors]
    elif len({tensor.dtype for tensor in tensors}) > 1:
        tensors = ufuncs.promoted(xp.device, *tensors)
    parts = [as_signed(x).reshape(-1) if axis is None else as_signed(x) for x in tensors]
    at = normalize_axis_index(axis or 0, parts[0].ndim)
    shapes = {tuple(part.shape) for part in parts}
    if len({(len(shape), shape[:at], shape[at + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"Cannot concatenate along axis {axis} arrays of shapes {sorted(shapes)}.")
    return as_result(from_signed(torch.cat(parts, at), tensors[0].dtype), out)


@REGISTRY.add
def concatenate(
    xp: Any, arrays: Any, axis: int | None = 0, out: Any = None, *, dtype: Any = None
) -> Any:
    if axis is None and any(type(item) in ufuncs.NUMBERS for item in arrays):
        # Here a Python number takes the arrays' dtype, as it does in arithmetic.
        arrays = ufuncs.promoted(xp.device, *(operand(item, xp.device) for item in arrays))
    return _concatenate(xp, _tensors(xp, arrays), axis, out, dtype)


@REGISTRY.add
def stack(xp: Any, arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    tensors = _tensors(xp, arrays)
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
        raise ValueError(f"Cannot stack arrays of different shapes: {sorted(shapes)}.")
    axis = normalize_axis_index(axis, tensors[0].ndim + 1)
    return _concatenate(xp, [tensor.unsqueeze(axis) for tensor in tensors], axis, out, dtype)


@REGISTRY.add
def vstack(xp: Any, tup: Any, *, dtype: Any = None) -> Any:
    return _concatenate(
        xp,
        [x if x.ndim > 1 else x.reshape(1, x.numel()) for x in _tensors(xp, tup)],
        0,
        None,
        dtype,
    )


@REGISTRY.add
def hstack(xp: Any, tup: Any, *, dtype: Any = None) -> Any:
    parts = list(map(torch.atleast_1d, _tensors(xp, tup)))
    return _concatenate(xp, parts, min(parts[0].ndim - 1, 1), None, dtype)


@REGISTRY.add
def dstack(xp: Any, tup: Any) -> Any:
    return _concatenate(xp, list(map(torch.atleast_3d, _tensors(xp, tup))), 2, None, None)


@REGISTRY.add
def column_stack(xp: Any, tup: Any) -> Any:
    parts = [x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in _tensors(xp, tup)]
    return _concatenate(xp, parts, 1, None, None)


@REGISTRY.add
def append(xp: Any, arr: Any, values: Any, axis: int | None = None) -> Any:
    return _concatenate(xp, _tensors(xp, (arr, values)), axis, None, None)


@REGISTRY.add
def tile(xp: Any, A: Any, reps: Any) -> DeviceArray:
    counts = tuple(numpy.atleast_1d(numpy.asarray(reps)).tolist())
    return DeviceArray(apply_as_signed(to_tensor(A, xp.device), lambda t: t.tile(counts).clone()))


@REGISTRY.add
def meshgrid(
    xp: Any, *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids: Any = [
        xp.asarray(x).reshape([-1 if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(xi, axes)
    ]
    grids = grids if sparse else xp.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def as_indices(xp: Any, indices: Any, size: int, mode: str) -> DeviceArray:
    """Indices as `take` and `put` read them: booleans are 0 and 1, and the mode applies."""
    if isinstance(indices, DeviceArray | Tensor | numpy.ndarray):
        index_array = xp.asarray(indices)
        if index_array.dtype.kind not in "biu":
            raise TypeError(f"Indices must be integers, got dtype {index_array.dtype}.")
        index_array = index_array.astype("int64", copy=False)
    else:
        index_array = xp.asarray(indices, "int64")
    if mode == "raise":
        return index_array
    if size == 0 or mode not in ("wrap", "clip"):
        raise NotImplementedError
    tensor = index_array.tensor
    return DeviceArray(tensor % size if mode == "wrap" else tensor.clamp(0, size - 1))


@REGISTRY.add
def take(
    xp: Any, a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    source, axis = reductions.resolve_axis(to_tensor(a, xp.device), axis)
    # Indices from the host are checked there, which doesn't wait for the device.
    is_on_host = (
        mode == "raise" and isinstance(indices, numpy.ndarray) and indices.dtype.kind in "iu"
    )
    index_array = indices if is_on_host else as_indices(xp, indices, source.shape[axis], mode)
    taken = DeviceArray(source)[index_on_axis(axis, source.ndim, index_array)]
    return taken if out is None else as_result(to_tensor(taken, xp.device), out)


@REGISTRY.add
def take_along_axis(xp: Any, arr: Any, indices: Any, axis: int | None = -1) -> DeviceArray:
    array = xp.asarray(arr)
    array = array.reshape(-1) if axis is None else array
    return array[index_along_axis(xp, array, indices, axis or 0)]


def index_along_axis(xp: Any, array: DeviceArray, indices: Any, axis: int) -> tuple[Any, ...]:
    """The index that applies `indices` to one axis, and matches their other axes to the array's."""
    axis = normalize_axis_index(axis, array.ndim)
    index_array = indices if isinstance(indices, numpy.ndarray) else xp.asarray(indices)
    if index_array.dtype.kind not in "iu":
        raise IndexError(f"`indices` must be integers, got dtype {index_array.dtype}.")
    if index_array.ndim != array.ndim:
        raise ValueError(f"`indices` needs the array's {array.ndim} axes, not {index_array.ndim}.")
    index: list[Any] = list(numpy.indices(array.shape, sparse=True))
    index[axis] = index_array
    return tuple(index)


def _take_by_numpy(xp: Any, a: Any, axis: int | None, func: Any, *args: Any) -> DeviceArray:
    """Apply a numpy function to the indices of an axis, and take the array at the result."""
    source, axis = reductions.resolve_axis(to_tensor(a, xp.device), axis)
    host_args = [numpy.asarray(x) if isinstance(x, DeviceArray | Tensor) else x for x in args]
    return take(xp, source, func(numpy.arange(source.shape[axis]), *host_args), axis)


@REGISTRY.add
def repeat(xp: Any, a: Any, repeats: Any, axis: int | None = None) -> DeviceArray:
    return _take_by_numpy(xp, a, axis, numpy.repeat, repeats)


@REGISTRY.add
def delete(xp: Any, arr: Any, obj: Any, axis: int | None = None) -> DeviceArray:
    axis = None if axis is None else normalize_axis_index(axis, numpy.ndim(arr))
    return _take_by_numpy(xp, arr, axis, numpy.delete, obj)


@REGISTRY.add
def compress(xp: Any, condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    mask = xp.asarray(condition)
    if mask.ndim != 1:
        raise ValueError(f"condition must be a 1-d array, got shape {mask.shape}")
    return take(xp, a, mask.astype(bool).nonzero()[0], axis, out)


@REGISTRY.add
def extract(xp: Any, condition: Any, arr: Any) -> DeviceArray:
    return compress(xp, xp.ravel(condition), arr)


@REGISTRY.add
def roll(xp: Any, a: Any, shift: Any, axis: Any = None) -> DeviceArray:
    X = to_tensor(a, xp.device)
    source = X.reshape(-1) if axis is None else X
    axes = normalize_axis_tuple(0 if axis is None else axis, source.ndim, allow_duplicate=True)
    pairs = numpy.broadcast(numpy.asarray(shift), axes)
    if pairs.ndim > 1 or not pairs.size:
        raise NotImplementedError
    shifts, dims = zip(*((int(count), int(dim)) for count, dim in pairs))
    return DeviceArray(apply_as_signed(source, lambda t: t.roll(shifts, dims).reshape(X.shape)))


@REGISTRY.add
def pad(
    xp: Any, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Any:
    source, widths = xp.asarray(array), numpy.asarray(pad_width)
    if widths.dtype.kind != "i" or not numpy.isscalar(constant_values) or not source.ndim:
        raise NotImplementedError
    widths = numpy.broadcast_to(widths, (source.ndim, 2))
    if (widths < 0).any():
        raise ValueError(f"pad_width can't be negative, got {pad_width}")
    if mode in ("edge", "wrap", "reflect", "symmetric") and constant_values == 0:
        for axis, width in enumerate(widths):
            source = _take_by_numpy(xp, source, axis, numpy.pad, width, mode)
        return source
    if mode != "constant":
        raise NotImplementedError
    result = xp.full((widths.sum(1) + source.shape).tolist(), constant_values, source.dtype)
    result[tuple(slice(start, start + n) for start, n in zip(widths[:, 0], source.shape))] = source
    return result


@REGISTRY.add
def where(xp: Any, condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return xp.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    try:
        x, y = ufuncs.promoted(xp.device, *(operand(each, xp.device) for each in choices))
    except OverflowError:  # Where numpy's versions differ.
        raise NotImplementedError from None
    mask = to_tensor(condition, xp.device, torch.bool)
    return DeviceArray(from_signed(torch.where(mask, as_signed(x), as_signed(y)), x.dtype))


@REGISTRY.add
def diag(xp: Any, v: Any, k: int = 0) -> DeviceArray:
    v = xp.asarray(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"Input must be 1- or 2-d, got shape {v.shape}.")
    return v.diagonal(k) if v.ndim == 2 else diagflat(xp, v, k)


@REGISTRY.add
def diagflat(xp: Any, v: Any, k: int = 0) -> DeviceArray:
    offset = operator.index(k)
    return DeviceArray(apply_as_signed(xp.ravel(v).tensor, lambda t: t.diag_embed(offset)))


def _triangle(xp: Any, m: Any, k: int, func: Any) -> DeviceArray:
    X = to_tensor(m, xp.device)
    X = X.expand(len(X), -1) if X.ndim == 1 else X
    return DeviceArray(apply_as_signed(X, lambda t: func(t.contiguous(), operator.index(k))))


@REGISTRY.add
def tril(xp: Any, m: Any, k: int = 0) -> DeviceArray:
    return _triangle(xp, m, k, torch.tril)


@REGISTRY.add
def triu(xp: Any, m: Any, k: int = 0) -> DeviceArray:
    return _triangle(xp, m, k, torch.triu)
