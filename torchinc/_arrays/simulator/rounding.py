"""Where CUDA's results depend on the order of its threads, or on the TF32 setting."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .activity import note_nondeterministic
from .calls import Call


def _always(call: Call) -> bool:
    return True


def _is_inexact(call: Call) -> bool:
    """Sums of integers come out the same in any order."""
    return call.tensors[0].is_floating_point() or call.tensors[0].is_complex()


def _reduces_by(*reductions: str) -> Callable[[Call], bool]:
    return lambda call: _is_inexact(call) and call.argument("reduce") in reductions


# Both tables follow the documentation of `torch.use_deterministic_algorithms`. Plain writes through
# an index are left out, as they vary only where one element is given different values.
_DETERMINISTIC_ON_REQUEST: dict[str, Callable[[Call], bool]] = {
    **dict.fromkeys(("index_add", "scatter_add", "convolution_backward"), _is_inexact),
    **{f"replication_pad{n}d_backward": _always for n in (1, 2, 3)},
    "max_pool3d_with_indices_backward": _always,
    "scatter_reduce": _reduces_by("sum", "mean"),
}
_NONDETERMINISTIC_NAMES = """
    avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward
    adaptive_max_pool2d_backward fractional_max_pool2d_backward fractional_max_pool3d_backward
    max_unpool2d max_unpool3d upsample_linear1d_backward upsample_bilinear2d_backward
    upsample_bicubic2d_backward upsample_trilinear3d_backward reflection_pad1d_backward
    reflection_pad2d_backward reflection_pad3d_backward nll_loss2d_forward _ctc_loss_backward
    grid_sampler_2d_backward grid_sampler_3d_backward put histc
"""
_NEVER_DETERMINISTIC: dict[str, Callable[[Call], bool]] = {
    **dict.fromkeys(_NONDETERMINISTIC_NAMES.split(), _always),
    "_embedding_bag_backward": lambda call: call.argument("mode") == 2,  # Of the maximum.
    "bincount": lambda call: call.argument("weights") is not None,
    "cumsum": _is_inexact,
    "median": lambda call: call.argument("dim") is not None,
    "scatter_reduce": _reduces_by("prod"),
}
# For each product, the position of its first factor. An argument before that is only added.
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "addbmm": 1}
_BITS_DROPPED_BY_TF32 = 13


def check_determinism(call: Call) -> None:
    """Report an operator whose results vary, or refuse it where torch would on CUDA."""
    name, is_required = call.name, torch.are_deterministic_algorithms_enabled()
    if name in _NEVER_DETERMINISTIC and _NEVER_DETERMINISTIC[name](call):
        note_nondeterministic(name)
        problem = f"{name} does not have a deterministic implementation on CUDA, and so on sim."
        if is_required and not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(problem)
        if is_required:
            warnings.warn(problem, stacklevel=1)
    elif (
        name in _DETERMINISTIC_ON_REQUEST
        and not is_required
        and _DETERMINISTIC_ON_REQUEST[name](call)
    ):
        note_nondeterministic(name)


def with_tf32_factors(name: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Host arguments, with a product's factors truncated to TF32 if that is on."""
    if name not in _PRODUCTS or torch.backends.cuda.matmul.fp32_precision != "tf32":
        return args
    first = _PRODUCTS[name]
    return *args[:first], *map(_as_tf32, args[first : first + 2]), *args[first + 2 :]


def _as_tf32(factor: Tensor) -> Tensor:
    if factor.dtype != torch.float32:
        return factor
    return (factor.view(torch.int32) & -(2**_BITS_DROPPED_BY_TF32)).view(torch.float32)
