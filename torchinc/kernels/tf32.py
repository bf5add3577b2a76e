"""Turning CUDA's TF32 off for the length of a call.

torch has only a process-wide setting, which it reads as it queues each product. So the first thread
to need it off turns it off, and the last puts it back. Other threads' products are exact meanwhile.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Result = TypeVar("_Result")
_torch: Any = torch._C
_HAS_SETTING_BY_OPERATOR = hasattr(_torch, "_get_fp32_precision_getter")  # From torch 2.9.


def _turn_off(operator: str) -> Callable[[], None] | None:
    """Gives what puts the setting back, or None if it is off already."""
    if not _HAS_SETTING_BY_OPERATOR:
        return _turn_off_flag(operator)
    if _torch._get_fp32_precision_getter("cuda", operator) != "tf32":
        return None

    def restore() -> None:
        _torch._set_fp32_precision_setter("cuda", operator, "none")  # It may have been inherited.
        if _torch._get_fp32_precision_getter("cuda", operator) != "tf32":
            _torch._set_fp32_precision_setter("cuda", operator, "tf32")

    _torch._set_fp32_precision_setter("cuda", operator, "ieee")
    return restore


def _turn_off_flag(operator: str) -> Callable[[], None] | None:
    if operator == "matmul":
        precision = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        return lambda: torch.set_float32_matmul_precision(precision)
    was_allowed = _torch._get_cudnn_allow_tf32()
    _torch._set_cudnn_allow_tf32(False)
    return lambda: _torch._set_cudnn_allow_tf32(was_allowed)


class _Switch:
    def __init__(self, operator: str) -> None:
        self._operator, self._lock = operator, threading.Lock()
        self._callers: set[object] = set()
        self._restore: Callable[[], None] | None = None

    def call(self, func: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> _Result:
        caller = object()
        try:
            with self._lock:
                self._callers.add(caller)
                self._restore = self._restore or _turn_off(self._operator)
            return func(*args, **kwargs)
        finally:
            with self._lock:
                self._callers.discard(caller)
                if not self._callers and self._restore is not None:
                    self._restore()
                    self._restore = None


_PRODUCTS, _CONVOLUTIONS, _RECURRENCES = map(_Switch, ("matmul", "conv", "rnn"))
with_exact_products = _PRODUCTS.call


def with_exact_modules(func: Callable[..., _Result], /, *args: Any) -> _Result:
    """Also for cuDNN, which torch's modules use and which has TF32 on by default."""
    return _PRODUCTS.call(_CONVOLUTIONS.call, _RECURRENCES.call, func, *args)
