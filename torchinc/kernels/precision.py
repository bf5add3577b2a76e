"""Keeping kernels at the precision of their input."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def ignoring_autocast(kernel: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For kernels with matrix products, which a caller's `torch.autocast` block would narrow."""

    @functools.wraps(kernel)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        device = "cpu" if args[0].is_cpu else args[0].device.type  # type: ignore[attr-defined]
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return kernel(*args, **kwargs)
        with torch.autocast(device, enabled=False):
            return kernel(*args, **kwargs)

    return run
