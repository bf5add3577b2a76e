"""Products of vectors, matrices and tensors."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from ...kernels.linear import gemm
from ...kernels.precision import at_full_precision
from .. import ufuncs
from ..array import DeviceArray, as_result, to_tensor
from ..dtypes import cast
from ._registry import Registry
from .views import view_by_numpy

REGISTRY = Registry()


def product(func: Callable[..., Tensor], device: torch.device, *factors: Any) -> Tensor:
    """Apply a function to factors of their common dtype. Integers are multiplied as int64."""
    tensors = [to_tensor(x, device) for x in factors]
    if any(x.dtype != tensors[0].dtype for x in tensors):
        tensors = ufuncs.promoted(device, *tensors)
    dtype = tensors[0].dtype
    if dtype.is_floating_point or dtype.is_complex:
        return func(*tensors)
    return cast(func(*(cast(x, torch.int64) for x in tensors)), dtype)


@at_full_precision
def _contract(x: Tensor, y: Tensor, x_axes: list[int], y_axes: list[int]) -> Tensor:
    # torch would broadcast an axis of size one.
    if [x.shape[axis] for axis in x_axes] != [y.shape[axis] for axis in y_axes]:
        shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
        raise ValueError(f"shapes {shapes} not aligned on axes {x_axes} and {y_axes}")
    return torch.tensordot(x, y, (x_axes, y_axes))


def _dot(x: Tensor, y: Tensor) -> Tensor:
    if not (x.ndim and y.ndim):
        return x * y
    return gemm(x, y) if y.ndim <= 2 else _contract(x, y, [-1], [-2])


@REGISTRY.add
def dot(xp: Any, a: Any, b: Any, out: Any = None) -> Any:
    return as_result(product(_dot, xp.device, a, b), out)


@REGISTRY.add
def vdot(xp: Any, a: Any, b: Any, /) -> Any:
    return dot(xp, xp.ravel(a).conj(), xp.ravel(b))


@REGISTRY.add
def inner(xp: Any, a: Any, b: Any, /) -> Any:
    def func(x: Tensor, y: Tensor) -> Tensor:
        return _contract(x, y, [-1], [-1]) if x.ndim and y.ndim else x * y

    return as_result(product(func, xp.device, a, b))


@REGISTRY.add
def outer(xp: Any, a: Any, b: Any, out: Any = None) -> Any:
    return xp.multiply(xp.ravel(a)[:, None], xp.ravel(b), out=out)


@REGISTRY.add
def kron(xp: Any, a: Any, b: Any) -> Any:
    return as_result(product(lambda x, y: x.contiguous().kron(y.contiguous()), xp.device, a, b))


@REGISTRY.add
def tensordot(xp: Any, a: Any, b: Any, axes: Any = 2) -> DeviceArray:
    pair = axes if numpy.iterable(axes) else (range(-axes, 0), range(axes))
    x_axes, y_axes = ([*map(operator.index, x if numpy.iterable(x) else [x])] for x in pair)
    func = functools.partial(_contract, x_axes=x_axes, y_axes=y_axes)
    return DeviceArray(product(func, xp.device, a, b))


def _has_no_summed_axis(subscripts: str) -> bool:
    given, arrow, wanted = subscripts.partition("->")
    letters = list(filter(str.isalpha, given))
    return set(letters) <= set(wanted) if arrow else len(set(letters)) == len(letters)


@REGISTRY.add
def einsum(xp: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    if len(operands) < 2 or not isinstance(operands[0], str):
        raise NotImplementedError
    subscripts, *arrays = operands
    if len(arrays) == 1 and _has_no_summed_axis(subscripts):
        result = view_by_numpy(xp, functools.partial(numpy.einsum, subscripts), arrays)
        return result if out is None else as_result(to_tensor(result, xp.device), out)
    given, arrow, wanted = subscripts.partition("->")
    if arrow and "..." in given and "..." not in wanted:  # torch sums where numpy may refuse.
        raise NotImplementedError
    contract = at_full_precision(lambda *tensors: torch.einsum(subscripts, *tensors).clone())
    return as_result(product(contract, xp.device, *arrays), out)
