"""`xp.linalg`."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from ...kernels.precision import at_full_precision
from .. import dtypes, reductions
from ..array import as_result, to_tensor
from ..axes import normalize_axis_tuple
from ._registry import Registry

REGISTRY = Registry()


def _in_double_precision(xp: Any, func: Callable[..., Any], *matrices: Any) -> Any:
    """Computed in double precision, as numpy does, and given in the precision of the input."""
    tensors = [to_tensor(matrix, xp.device) for matrix in matrices]
    if any(x.dtype == torch.float16 or x.is_complex() for x in tensors) or not tensors[0].numel():
        raise NotImplementedError
    wide = dtypes.implied("float64", xp.device)
    dtype = torch.float32 if all(x.dtype == torch.float32 for x in tensors) else wide
    result = at_full_precision(func)(*(dtypes.cast(x, wide) for x in tensors))
    if isinstance(result, Tensor):
        return as_result(result.to(dtype).contiguous())
    return [as_result(part.to(dtype).contiguous()) for part in result]


@functools.cache
def _result_type(name: str) -> Any:
    """The named tuple that one of numpy's functions gives, which it doesn't export."""
    return type(getattr(numpy.linalg, name)(numpy.eye(1)))


@REGISTRY.add
def inv(xp: Any, a: Any) -> Any:
    return _in_double_precision(xp, torch.linalg.inv, a)


@REGISTRY.add
def det(xp: Any, a: Any) -> Any:
    return _in_double_precision(xp, torch.linalg.det, a)


@REGISTRY.add
def slogdet(xp: Any, a: Any) -> Any:
    return _result_type("slogdet")(*_in_double_precision(xp, torch.linalg.slogdet, a))


@REGISTRY.add
def cholesky(xp: Any, a: Any, /, *, upper: bool = False) -> Any:
    return _in_double_precision(xp, functools.partial(torch.linalg.cholesky, upper=upper), a)


@REGISTRY.add
def eigh(xp: Any, a: Any, UPLO: str = "L") -> Any:
    return _result_type("eigh")(*_in_double_precision(xp, lambda A: torch.linalg.eigh(A, UPLO), a))


@REGISTRY.add
def eigvalsh(xp: Any, a: Any, UPLO: str = "L") -> Any:
    return _in_double_precision(xp, lambda A: torch.linalg.eigvalsh(A, UPLO), a)


@REGISTRY.add
def svdvals(xp: Any, x: Any, /) -> Any:
    return _in_double_precision(xp, torch.linalg.svdvals, x)


@REGISTRY.add
def svd(xp: Any, a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(xp, a)
    return _result_type("svd")(
        *_in_double_precision(xp, lambda A: torch.linalg.svd(A, bool(full_matrices)), a)
    )


@REGISTRY.add
def qr(xp: Any, a: Any, mode: str = "reduced") -> Any:
    Q, R = _in_double_precision(xp, lambda A: torch.linalg.qr(A, mode), a)
    return R if mode == "r" else _result_type("qr")(Q, R)


@REGISTRY.add
def pinv(xp: Any, a: Any, rcond: float | None = None) -> Any:
    if not isinstance(rcond, float | None):
        raise NotImplementedError

    def func(A: Tensor) -> Tensor:
        # Given numbers, torch makes float64 tensors of them, which some devices lack.
        rtol = A.new_full((), 1e-15 if rcond is None else rcond)
        return torch.linalg.pinv(A, atol=A.new_zeros(()), rtol=rtol)

    return _in_double_precision(xp, func, a)


@REGISTRY.add
def solve(xp: Any, a: Any, b: Any) -> Any:
    def func(A: Tensor, B: Tensor) -> Tensor:
        # torch takes B for a batch of vectors if it has one axis fewer than A. numpy doesn't.
        return torch.linalg.solve(A, B[None] if 1 < B.ndim == A.ndim - 1 else B)

    return _in_double_precision(xp, func, a, b)


@REGISTRY.add
def matrix_power(xp: Any, a: Any, n: int) -> Any:
    a, n = xp.asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or (n >= 0 and a.dtype.kind != "f"):
        raise NotImplementedError
    return a if n == 1 else _in_double_precision(xp, lambda A: torch.linalg.matrix_power(A, n), a)


@REGISTRY.add
def multi_dot(xp: Any, arrays: Any) -> Any:
    factors = [xp.asarray(array) for array in arrays]
    if len({factor.dtype for factor in factors}) > 1:
        raise NotImplementedError
    chained = at_full_precision(lambda *tensors: torch.linalg.multi_dot(tensors))
    return as_result(chained(*(factor.tensor for factor in factors)))


@REGISTRY.add
def norm(xp: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    X = to_tensor(x, xp.device)
    if ord is None and axis is None:
        return as_result(reductions.norm(X, None, None, keepdims))
    axes = normalize_axis_tuple(range(X.ndim) if axis is None else axis, X.ndim)
    if len(axes) == 1 and not isinstance(ord, str):
        return as_result(reductions.norm(X, ord, axes, keepdims))
    if len(axes) != 2:
        raise NotImplementedError
    order = "fro" if ord in (None, "f") else ord
    return as_result(torch.linalg.matrix_norm(reductions.as_floats(X), order, axes, keepdims))


@REGISTRY.add
def vector_norm(
    xp: Any, x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Any:
    return as_result(reductions.norm(to_tensor(x, xp.device), ord, axis, keepdims))


@REGISTRY.add
def matrix_norm(xp: Any, x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(xp, x, ord, (-2, -1), keepdims)


@REGISTRY.add
def matmul(xp: Any, x1: Any, x2: Any, /) -> Any:
    return xp.matmul(x1, x2)


@REGISTRY.add
def tensordot(xp: Any, x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return xp.tensordot(x1, x2, axes)
