"""numpy's ufuncs for one device: calling them, with `out` and `where`, and their methods."""

import functools
from typing import Any

import numpy
import torch
from torch import Tensor

from ..kernels.linear import gemm
from . import indexing, ufuncs
from .array import DeviceArray, as_result, operand, store, to_tensor
from .axes import normalize_axis_index
from .dtypes import NUMPY_DTYPES, SIGNED, as_signed, cast, from_signed, from_sort_keys, sort_keys
from .functions.products import product
from .host_fallback import Function, with_host_fallback

UFUNC_NAMES = {*ufuncs.FUNCTIONS, "matmul"}
# From numpy 2.6, a Python number takes the array's dtype in a ufunc's `outer` too.
_OUTER_PROMOTES_AS_ARITHMETIC = numpy.lib.NumpyVersion(numpy.__version__) >= "2.6.0"
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_SCATTER_REDUCTIONS = {
    "add": "sum",
    "subtract": "sum",
    "multiply": "prod",
    "maximum": "amax",
    "minimum": "amin",
}


class Ufunc:
    def __init__(self, xp: Any, ufunc: numpy.ufunc) -> None:
        self._xp, self._ufunc, name = xp, ufunc, ufunc.__name__
        is_implemented = name in UFUNC_NAMES and getattr(numpy, name) is ufunc
        label = f"numpy.{name}" if getattr(numpy, name, None) is ufunc else name
        call = functools.partial(_call, name, ufunc.nin) if is_implemented else None
        self._call = with_host_fallback(xp, label, ufunc, call, takes_complex=True)
        for method, shared in _METHODS.items():
            implementation = functools.partial(shared, name) if is_implemented and shared else None
            setattr(
                self,
                method,
                with_host_fallback(xp, f"{label}.{method}", getattr(ufunc, method), implementation),
            )

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_ufunc"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._xp, self._ufunc.__name__)

    def __repr__(self) -> str:
        return repr(self._ufunc)


def _call(
    name: str,
    count: int,
    xp: Any,
    *values: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if len(values) == count + 1 and out is None:
        values, out = values[:-1], values[-1]
    if len(values) != count or casting not in ("same_kind", "unsafe"):
        raise NotImplementedError
    if casting == "unsafe" and dtype is not None:
        raise NotImplementedError
    if isinstance(out, tuple):
        (out,) = out
    device = xp.device
    if name == "matmul":
        if dtype is not None or where is not True:
            raise NotImplementedError
        result = product(gemm, device, *values)
        if out is not None and numpy.shape(out) != result.shape:
            raise NotImplementedError
    else:
        result = ufuncs.apply(name, device, *[operand(x, device) for x in values], dtype=dtype)
    if out is not None:
        return _write_out(result, out, where, casting)
    if where is not True:  # As in numpy, the elements that it leaves out are unspecified.
        result = torch.broadcast_tensors(result, _mask(where, device))[0].contiguous()
    return as_result(result)


def _mask(where: Any, device: torch.device) -> Tensor:
    is_array = isinstance(where, DeviceArray | numpy.ndarray)
    if is_array and where.dtype != bool:
        raise TypeError(f"`where` must be an array of booleans, got dtype {where.dtype}.")
    return to_tensor(where, device, torch.bool)


def _write_out(result: Tensor, out: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """Broadcast a result into `out`, in the elements that `where` selects."""
    if not isinstance(out, (DeviceArray, numpy.ndarray)):
        raise TypeError(f"Can only write into an array, got {type(out).__name__}.")
    if isinstance(out, DeviceArray):
        out._check_writeable()
    dtype = NUMPY_DTYPES[result.dtype]
    if dtype != out.dtype and not numpy.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast a result from {dtype} to {out.dtype} by rule '{casting}'.")
    if result.ndim > out.ndim:
        raise ValueError(f"A result of shape {tuple(result.shape)} doesn't fit shape {out.shape}.")
    if where is True:
        return store(result, out)
    if not isinstance(out, DeviceArray):
        raise NotImplementedError
    old = out.tensor
    mask = _mask(where, out.device).expand(old.shape)
    new = as_signed(cast(result, old.dtype)).expand(old.shape)
    return store(from_signed(torch.where(mask, new, as_signed(old)), old.dtype), out)


def _single_out(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def _reduce(
    name: str,
    xp: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    if name not in _REDUCTIONS or (dtype is not None and name not in ("add", "multiply")):
        raise NotImplementedError
    typed = {} if dtype is None else {"dtype": dtype}
    return getattr(xp, _REDUCTIONS[name])(
        array, axis, out=_single_out(out), keepdims=keepdims, **typed
    )


def _accumulate(
    name: str, xp: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    X = to_tensor(array, xp.device)
    if X.ndim == 0 or not isinstance(axis, int):
        raise NotImplementedError
    if name in ("add", "multiply"):
        return (xp.cumsum if name == "add" else xp.cumprod)(array, axis, dtype, _single_out(out))
    if name not in ("maximum", "minimum") or dtype is not None:
        raise NotImplementedError
    running = torch.cummax if name == "maximum" else torch.cummin
    values = running(sort_keys(X), normalize_axis_index(axis, X.ndim)).values
    return as_result(from_sort_keys(values, X.dtype), _single_out(out))


def _outer(name: str, xp: Any, A: Any, B: Any, /, **options: Any) -> Any:
    if name == "matmul" or getattr(numpy, name).nin != 2:
        raise NotImplementedError
    if _OUTER_PROMOTES_AS_ARITHMETIC and any(type(each) in ufuncs.NUMBERS for each in (A, B)):
        return getattr(xp, name)(A, B, **options)
    A, B = xp.asarray(A), xp.asarray(B)
    return getattr(xp, name)(A[(..., *[None] * B.ndim)], B, **options)


def _at(name: str, xp: Any, a: Any, indices: Any, b: Any, /) -> None:
    if name not in _SCATTER_REDUCTIONS or not isinstance(a, DeviceArray):
        raise NotImplementedError
    X, values = a.tensor, xp.asarray(b)
    # numpy casts after each update, and we cast once. Decline where that could differ.
    if values.dtype != a.dtype and a.dtype.kind != "f":
        is_integral = a.dtype.kind in "iu" and values.dtype.kind in "bi" and X.dtype != torch.uint64
        if not is_integral or name in ("maximum", "minimum"):
            raise NotImplementedError
    if X.dtype in SIGNED and name in ("maximum", "minimum"):
        raise NotImplementedError
    targets = to_tensor(DeviceArray(indexing.flat_indices(X))[indices], xp.device)
    updates = as_signed(cast(values.tensor, X.dtype)).expand(targets.shape).reshape(-1)
    updates = -updates if name == "subtract" else updates
    result = (
        as_signed(X)
        .reshape(-1)
        .scatter_reduce(0, targets.reshape(-1), updates, _SCATTER_REDUCTIONS[name])
    )
    store(from_signed(result.view(X.shape), X.dtype), a)


_METHODS: dict[str, Function | None] = {
    "reduce": _reduce,
    "accumulate": _accumulate,
    "outer": _outer,
    "at": _at,
    "reduceat": None,
}
