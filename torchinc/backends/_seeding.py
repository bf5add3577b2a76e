"""Seeding, saving and restoring the global random generators of Python, numpy and torch."""

import random
from typing import Any

import numpy
import torch

from .. import compat
from .._arrays.bridge import copied_tensor
from . import get_current_ops


def fix_random_seed(seed: int = 0) -> None:
    """Seed Python, numpy, torch and cupy. Initial weights and dropout follow numpy's seed."""
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed % (2**64 - 1))
    if compat.has_cupy_gpu:
        compat.cupy.random.seed(seed)
    if compat.has_torch_cuda_gpu:
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True


def _accelerator() -> tuple[str, Any]:
    """The current backend's device type, and its torch module if that has a generator."""
    kind = get_current_ops()._boundary.device.type
    return kind, torch.get_device_module(kind) if kind in ("cuda", "mps", "xpu") else None


def get_random_state() -> dict[str, Any]:
    """As plain data, which checkpoints hold."""
    kind, module = _accelerator()
    return {
        "python": random.getstate(),
        "numpy": numpy.random.get_state(),
        "torch": {
            "cpu": torch.get_rng_state(),
            **({kind: module.get_rng_state()} if module else {}),
        },
    }


def set_random_state(saved: dict[str, Any]) -> None:
    version, words, gaussian = saved["python"]
    random.setstate((version, tuple(words), gaussian))
    numpy.random.set_state(tuple(saved["numpy"]))
    kind, module = _accelerator()
    for name, owner in ("cpu", torch), (kind, module):
        if owner is not None and name in saved["torch"]:  # A run may move to another device.
            state = saved["torch"][name]
            owner.set_rng_state(state if isinstance(state, torch.Tensor) else copied_tensor(state))
