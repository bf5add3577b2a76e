"""numpy's elementwise functions. An operand is a tensor, or a Python number."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from . import dtypes
from .dtypes import NUMPY_DTYPES, cast, sort_keys, unsigned_to_int64

Operand = Tensor | int | float | complex
NUMBERS = (bool, int, float, complex)


def _zero_on_division_by_zero(divide: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """numpy gives 0 for an integer divided by zero, where devices raise or give anything."""

    def guarded(x: Tensor, y: Tensor) -> Tensor:
        if x.is_floating_point():
            return divide(x, y)
        return divide(x, y.masked_fill(y == 0, 1)).masked_fill_(y == 0, 0)

    return guarded


def _remainder(func: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def guarded(x: Tensor, y: Tensor) -> Tensor:
        # The lowest integer divided by -1 can crash the process, and 1 gives the same remainder.
        return func(x, y if x.is_floating_point() else y.masked_fill(y.abs() == 1, 1))

    return _zero_on_division_by_zero(guarded)


def _power(x: Tensor, y: Tensor) -> Tensor:
    if not (y.is_floating_point() or y.is_complex()) and (y < 0).any():
        raise NotImplementedError  # An error, unless these are the bits of a uint64.
    return torch.pow(x, y)


def _floats_only(func: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def guarded(x: Tensor, *others: Tensor) -> Tensor:
        if not x.is_floating_point():
            raise NotImplementedError
        return func(x, *others)

    return guarded


def _unsigned_shift(x: Tensor, by: Tensor) -> Tensor:
    halved = (x >> 1) & (2**63 - 1)
    return torch.where(by == 0, x, halved >> (by - 1).clamp(0, 63)).masked_fill_(by < 0, 0)


def _unsigned_divide(x: Tensor, y: Tensor) -> Tensor:
    # Half of x is a valid int64. Dividing that and doubling leaves the quotient at most one short.
    quotient = torch.where(y < 0, 0, ((x >> 1) & (2**63 - 1)) // y * 2)
    rest, divisor = (sort_keys(value.view(torch.uint64)) for value in (x - quotient * y, y))
    return quotient + (rest >= divisor)


_SAME_NAME = (
    "add subtract multiply negative square sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan "
    "sinh cosh tanh arcsin arccos arctan arctan2 hypot logaddexp isnan isinf isfinite "
    "logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor "
    "arcsinh arccosh arctanh logaddexp2 copysign signbit nextafter deg2rad rad2deg fmax fmin"
)
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "divide": torch.true_divide,
    "floor_divide": _zero_on_division_by_zero(torch.floor_divide),
    "remainder": _remainder(torch.remainder),
    "fmod": _remainder(torch.fmod),
    "float_power": torch.pow,
    "reciprocal": _floats_only(torch.reciprocal),
    "conjugate": lambda x: torch.conj_physical(x) if x.is_complex() else x.clone(),
    "fabs": torch.abs,
    "radians": torch.deg2rad,
    "degrees": torch.rad2deg,
    "trunc": lambda x: x.trunc() if x.is_floating_point() else x.clone(),
    "power": _power,
    "positive": torch.clone,
    "absolute": lambda x: x.clone() if x.dtype == torch.bool else x.abs(),
    "sign": lambda x: torch.where(x.isnan(), x, x.sign()),
    "floor": lambda x: x.floor() if x.is_floating_point() else x.clone(),
    "ceil": lambda x: x.ceil() if x.is_floating_point() else x.clone(),
    "rint": torch.round,
    "invert": torch.bitwise_not,
    "left_shift": torch.bitwise_left_shift,
    "right_shift": torch.bitwise_right_shift,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "equal": torch.eq,
    "not_equal": torch.ne,
    "less": torch.lt,
    "less_equal": torch.le,
    "greater": torch.gt,
    "greater_equal": torch.ge,
}
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
# The functions for which uint64 can't be treated as the int64 with the same bits.
_ON_UINT64: dict[str, Callable[..., Tensor]] = {
    "absolute": torch.clone,
    "sign": lambda x: (x != 0).long(),
    "right_shift": _unsigned_shift,
    "floor_divide": _zero_on_division_by_zero(_unsigned_divide),
    "remainder": _zero_on_division_by_zero(lambda x, y: x - _unsigned_divide(x, y) * y),
}
_ON_UINT64["fmod"] = _ON_UINT64["remainder"]
_ON_COMPLEX = {
    *("add", "subtract", "multiply", "divide", "negative", "positive", "square", "power"),
    *("sqrt", "exp", "log", "absolute", "conjugate", "equal", "not_equal", "isnan", "isfinite"),
}


def promotion_type(operand: Operand) -> Any:
    """The operand's dtype for promotion. For a Python number that is its type."""
    if isinstance(operand, Tensor):
        return NUMPY_DTYPES[operand.dtype]
    return numpy.dtype(bool) if isinstance(operand, bool) else type(operand)


def as_dtype(operand: Operand, dtype: torch.dtype, device: torch.device) -> Tensor:
    if isinstance(operand, Tensor):
        return cast(operand, dtype)
    value = numpy.array(operand, NUMPY_DTYPES[dtype])  # Raises if an integer doesn't fit.
    signed = dtypes.SIGNED.get(dtype, dtype)
    number = value.view(NUMPY_DTYPES[signed]).item()
    return dtypes.from_signed(torch.full((), number, dtype=signed, device=device), dtype)


def promoted(device: torch.device, *operands: Operand) -> list[Tensor]:
    """The operands in their common dtype."""
    common = numpy.result_type(
        *(promotion_type(x) if isinstance(x, Tensor) else x for x in operands)
    )
    return [as_dtype(x, dtypes.implied(common, device), device) for x in operands]


@functools.cache
def _resolve_dtypes(
    name: str, device: torch.device, dtype: Any, *kinds: torch.dtype | type
) -> list[torch.dtype]:
    """The dtypes in which numpy computes, and last the result's."""
    given = [
        NUMPY_DTYPES[x] if isinstance(x, torch.dtype) else numpy.dtype(x) if x is bool else x
        for x in kinds
    ]
    fixed = {} if dtype is None else {"signature": (*[None] * len(kinds), numpy.dtype(dtype))}
    found = getattr(numpy, name).resolve_dtypes((*given, None), **fixed)
    if not all(map(dtypes.is_supported, found)) or (
        found[0].kind == "c" and name not in _ON_COMPLEX
    ):
        raise NotImplementedError
    dtypes.requested(dtype, device, found[-1])
    return [dtypes.implied(each, device) for each in found]


def apply(name: str, device: torch.device, *operands: Operand, dtype: Any = None) -> Tensor:
    if name in _COMPARISONS:
        operands = _comparable(device, *operands)
    kinds: list[Any] = [x.dtype if isinstance(x, Tensor) else type(x) for x in operands]
    *inputs, output = _resolve_dtypes(name, device, dtype, *kinds)
    tensors = [as_dtype(x, each, device) for x, each in zip(operands, inputs)]
    if len(tensors) == 2 and tensors[0].shape != tensors[1].shape and tensors[1].ndim:
        numpy.broadcast_shapes(*(tensor.shape for tensor in tensors))  # For numpy's ValueError.
    if torch.uint64 not in inputs:
        return cast(FUNCTIONS[name](*map(unsigned_to_int64, tensors)), output)
    return _apply_unsigned(name, tensors, output)


def _comparable(device: torch.device, *operands: Operand) -> tuple[Operand, ...]:
    """numpy compares integer arrays with any Python integer, even one outside their range."""
    for tensor, number in operands, operands[::-1]:
        if (
            isinstance(tensor, Tensor)
            and type(number) is int
            and promotion_type(tensor).kind in "iu"
        ):
            limits = numpy.iinfo(promotion_type(tensor))
            if not limits.min <= number <= limits.max:
                zeros = torch.zeros(tensor.shape, dtype=torch.int8, device=device)
                side = 1 if number > 0 else -1
                return (zeros, side) if tensor is operands[0] else (side, zeros)
    return operands


def _apply_unsigned(name: str, tensors: list[Tensor], output: torch.dtype) -> Tensor:
    function = FUNCTIONS[name]
    if name in ("maximum", "minimum", "fmax", "fmin"):
        return dtypes.from_sort_keys(function(*map(sort_keys, tensors)), output)
    if name not in _COMPARISONS:
        return cast(_ON_UINT64.get(name, function)(*map(unsigned_to_int64, tensors)), output)
    by_bits = function(*(sort_keys(cast(x, torch.uint64)) for x in tensors))
    if tensors[0].dtype == tensors[1].dtype:
        return by_bits
    # A negative int64 is below every uint64.
    signs = [
        x.clamp(-1, 0) if x.dtype == torch.int64 else unsigned_to_int64(x) * 0 for x in tensors
    ]
    return torch.where(signs[0] == signs[1], by_bits, function(*signs))
