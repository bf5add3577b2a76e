"""Keeping kernels at the precision of their input, whatever the caller has told torch."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .devices import is_like_cuda
from .tf32 import with_exact_products

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# Few CPUs have TF32, and people allow it for their GPU's sake.
_HAS_TF32 = getattr(torch.cpu, "_is_amx_fp16_supported", bool)()
_NARROW = {"bf16", "medium", *(("tf32", "high") if _HAS_TF32 else ())}
_get_precision = getattr(torch._C, "_get_fp32_precision_getter", None)  # From torch 2.9.
_is_any_autocast_enabled = torch._C._is_any_autocast_enabled  # It has no name of a device to parse.
_product_precision: Callable[[], str] = (
    functools.partial(_get_precision, "mkldnn", "matmul")
    if _get_precision
    else torch.get_float32_matmul_precision
)


def narrows_float32() -> bool:
    """Whether the process lets the CPU multiply or convolve float32 matrices with fewer bits."""
    return _product_precision() in _NARROW or (
        _get_precision is not None and _get_precision("mkldnn", "conv") in _NARROW
    )


def narrows_cpu_products() -> bool:
    """Whether a matrix product on the CPU needs `at_full_precision` just now."""
    is_autocast = _is_any_autocast_enabled() and torch.is_autocast_enabled("cpu")
    return is_autocast or _product_precision() in _NARROW


def recast(values: Any, old: torch.dtype, new: torch.dtype) -> Any:
    return tree_map_only(Tensor, lambda each: each.to(new) if each.dtype is old else each, values)


def at_full_precision(kernel: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For kernels with matrix products, which write to no argument.

    A caller's `torch.autocast` block or `set_float32_matmul_precision` would narrow them.
    """
    without_tf32: Any = functools.partial(with_exact_products, kernel)

    @functools.wraps(kernel)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        first: Any = args[0]
        if first.is_cpu and first.dtype is torch.float32 and narrows_float32():
            # Other threads share that setting, so it has to stay. float64 is exempt from it.
            wide = kernel(*recast(args, torch.float32, torch.float64), **kwargs)
            return recast(wide, torch.float64, torch.float32)
        device, exact = "cpu", kernel
        if not first.is_cpu:
            device = first.device.type
            exact = without_tf32 if is_like_cuda(first.device) else kernel
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return exact(*args, **kwargs)
        try:
            torch.set_autocast_enabled(device, False)
            return exact(*args, **kwargs)
        finally:
            torch.set_autocast_enabled(device, True)

    return run


def without_cpu_autocast(
    function: Callable[[Tensor], Tensor], X: Tensor, dtype: torch.dtype
) -> Tensor:
    """For recurrent layers, which under autocast fail on CPUs that lack bfloat16 instructions."""
    if not (X.is_cpu and torch.is_autocast_enabled("cpu")):
        return function(X)
    with torch.autocast("cpu", enabled=False):
        return function(X.to(dtype))
