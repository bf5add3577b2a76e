"""`xp.fft`. torch's transforms take numpy's arguments, with `dim` for the axes."""

import functools
from typing import Any

import torch

from .. import reductions
from ..array import DeviceArray, to_tensor
from ..axes import normalize_axis_tuple
from ..dtypes import apply_as_signed
from ._registry import Registry

REGISTRY = Registry()


def _transform(name: str, xp: Any, a: Any, size: Any, axes: Any, norm: Any) -> DeviceArray:
    X = to_tensor(a, xp.device)
    if not (X.ndim and X.numel()) or X.dtype == torch.float16:
        raise NotImplementedError
    X = X if X.is_complex() else reductions.as_floats(X)
    return DeviceArray(getattr(torch.fft, name)(X, size, axes, norm).resolve_conj())


def _transform_1d(
    name: str, xp: Any, a: Any, n: int | None = None, axis: int = -1, norm: Any = None
) -> DeviceArray:
    return _transform(name, xp, a, n, axis, norm)


def _transform_nd(
    name: str, default: Any, xp: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None
) -> DeviceArray:
    return _transform(name, xp, a, s, default if axes is ... else axes, norm)


def _shift(name: str, xp: Any, x: Any, axes: Any = None) -> DeviceArray:
    X = to_tensor(x, xp.device)
    dims = None if axes is None else normalize_axis_tuple(axes, X.ndim)
    return DeviceArray(apply_as_signed(X, lambda t: getattr(torch.fft, name)(t, dims)))


for _name in "fft", "ifft", "rfft", "irfft":
    REGISTRY[_name] = functools.partial(_transform_1d, _name)
    REGISTRY[f"{_name}2"] = functools.partial(_transform_nd, f"{_name}n", (-2, -1))
    REGISTRY[f"{_name}n"] = functools.partial(_transform_nd, f"{_name}n", None)
for _name in "fftshift", "ifftshift":
    REGISTRY[_name] = functools.partial(_shift, _name)
