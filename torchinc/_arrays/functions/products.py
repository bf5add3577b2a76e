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
from ..array import DeviceArray, deliver, to_tensor
from ..dtypes import cast
from ._table import Forms
from .views import viewed

FORMS = Forms()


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
def _contracted(x: Tensor, y: Tensor, x_axes: list[int], y_axes: list[int]) -> Tensor:
    # torch would broadcast an axis of size one.
    if [x.shape[axis] for axis in x_axes] != [y.shape[axis] for axis in y_axes]:
        shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
        raise ValueError(f"shapes {shapes} not aligned on axes {x_axes} and {y_axes}")
    return torch.tensordot(x, y, (x_axes, y_axes))


def _dot(x: Tensor, y: Tensor) -> Tensor:
    if not (x.ndim and y.ndim):
        return x * y
    return gemm(x, y) if y.ndim <= 2 else _contracted(x, y, [-1], [-2])


@FORMS
def dot(xp: Any, a: Any, b: Any, out: Any = None) -> Any:
    return deliver(product(_dot, xp.device, a, b), out)


@FORMS
def vdot(xp: Any, a: Any, b: Any, /) -> Any:
    return dot(xp, xp.ravel(a).conj(), xp.ravel(b))


@FORMS
def inner(xp: Any, a: Any, b: Any, /) -> Any:
    def func(x: Tensor, y: Tensor) -> Tensor:
        return _contracted(x, y, [-1], [-1]) if x.ndim and y.ndim else x * y

    return deliver(product(func, xp.device, a, b))


@FORMS
def outer(xp: Any, a: Any, b: Any, out: Any = None) -> Any:
    return xp.multiply(xp.ravel(a)[:, None], xp.ravel(b), out=out)


@FORMS
def kron(xp: Any, a: Any, b: Any) -> Any:
    return deliver(product(lambda x, y: x.contiguous().kron(y.contiguous()), xp.device, a, b))


@FORMS
def tensordot(xp: Any, a: Any, b: Any, axes: Any = 2) -> DeviceArray:
    pair = axes if numpy.iterable(axes) else (range(-axes, 0), range(axes))
    x_axes, y_axes = ([*map(operator.index, x if numpy.iterable(x) else [x])] for x in pair)
    func = functools.partial(_contracted, x_axes=x_axes, y_axes=y_axes)
    return DeviceArray(product(func, xp.device, a, b))


def _sums_nothing(subscripts: str) -> bool:
    given, arrow, wanted = subscripts.partition("->")
    letters = list(filter(str.isalpha, given))
    return set(letters) <= set(wanted) if arrow else len(set(letters)) == len(letters)


@FORMS
def einsum(xp: Any, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    if len(operands) < 2 or not isinstance(operands[0], str):
        raise NotImplementedError
    subscripts, *arrays = operands
    if len(arrays) == 1 and _sums_nothing(subscripts):
        result = viewed(xp, functools.partial(numpy.einsum, subscripts), arrays)
        return result if out is None else deliver(to_tensor(result, xp.device), out)
    given, arrow, wanted = subscripts.partition("->")
    if arrow and "..." in given and "..." not in wanted:  # torch sums where numpy may refuse.
        raise NotImplementedError
    contract = at_full_precision(lambda *tensors: torch.einsum(subscripts, *tensors).clone())
    return deliver(product(contract, xp.device, *arrays), out)
