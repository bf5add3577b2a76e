"""numpy functions that can be written in terms of the rest of a namespace, `xp`."""

from typing import Any

import numpy

from .axes import normalize_axis_index, normalize_axis_tuple

__all__ = [
    "append",
    "broadcast_to",
    "column_stack",
    "diff",
    "flip",
    "moveaxis",
    "nan_to_num",
    "pad",
    "roll",
    "tril",
    "triu",
]


def _along(axis: int, ndim: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * normalize_axis_index(axis, ndim), item)


def append(xp: Any, arr: Any, values: Any, axis: int | None = None) -> Any:
    return xp.concatenate((arr, values), axis)


def broadcast_to(xp: Any, array: Any, shape: Any) -> Any:
    """A copy, where numpy gives a read-only view."""
    source = xp.asarray(array)
    numpy.broadcast_to(numpy.broadcast_to(0, source.shape), shape)  # For numpy's ValueError.
    return xp.full(shape, source, source.dtype)


def column_stack(xp: Any, tup: Any) -> Any:
    arrays = map(xp.asarray, tup)
    return xp.concatenate([a.reshape(a.size, 1) if a.ndim < 2 else a for a in arrays], 1)


def diff(xp: Any, a: Any, *, axis: int = -1) -> Any:
    a = xp.asarray(a)
    later, earlier = (a[_along(axis, a.ndim, part)] for part in (slice(1, None), slice(-1)))
    return later != earlier if a.dtype == bool else later - earlier


def flip(xp: Any, m: Any, axis: Any = None) -> Any:
    m = xp.asarray(m)
    axes = normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


def moveaxis(xp: Any, a: Any, source: Any, destination: Any) -> Any:
    a = xp.asarray(a)
    labelled = numpy.broadcast_to(0, range(a.ndim))  # Each axis's size is its number.
    return a.transpose(numpy.moveaxis(labelled, source, destination).shape)


def nan_to_num(xp: Any, x: Any, *, nan: float = 0.0) -> Any:
    x = xp.asarray(x)
    if x.dtype.kind != "f":
        return x.copy()
    limits = numpy.finfo(x.dtype)
    return xp.where(xp.isnan(x), nan, x.clip(limits.min, limits.max))


def pad(
    xp: Any, array: Any, pad_width: Any, mode: str = "constant", constant_values: float = 0
) -> Any:
    if mode != "constant" or not numpy.isscalar(constant_values):
        raise NotImplementedError("Device arrays support only padding with one constant.")
    source = xp.asarray(array)
    widths = numpy.broadcast_to(pad_width, (source.ndim, 2))
    if (widths < 0).any():
        raise ValueError(f"pad_width can't be negative, got {pad_width}")
    result = xp.full((widths.sum(1) + source.shape).tolist(), constant_values, source.dtype)
    result[tuple(slice(start, start + n) for start, n in zip(widths[:, 0], source.shape))] = source
    return result


def roll(xp: Any, a: Any, shift: int, axis: int | None = None) -> Any:
    a = xp.asarray(a)
    order = numpy.roll(numpy.arange(a.size if axis is None else a.shape[axis]), int(shift))
    return a.take(order, axis).reshape(a.shape)


def _below_diagonal(m: Any, k: int) -> Any:
    return numpy.tri(m.shape[-2:][0], m.shape[-1], k, dtype=bool)


def tril(xp: Any, m: Any, k: int = 0) -> Any:
    m = xp.asarray(m)
    return xp.where(_below_diagonal(m, k), m, xp.zeros((), m.dtype))


def triu(xp: Any, m: Any, k: int = 0) -> Any:
    m = xp.asarray(m)
    return xp.where(_below_diagonal(m, k - 1), xp.zeros((), m.dtype), m)
