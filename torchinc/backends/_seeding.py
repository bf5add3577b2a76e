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


def _accelerator() -> torch.device | None:
    """The current backend's device, if it has a generator. torch's current one may be another."""
    device = get_current_ops()._boundary.device
    return device if device.type in ("cuda", "mps", "xpu") else None


def get_random_state() -> dict[str, Any]:
    """As plain data, which checkpoints hold."""
    states = {"cpu": torch.get_rng_state()}
    if (device := _accelerator()) is not None:
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return {"python": random.getstate(), "numpy": numpy.random.get_state(), "torch": states}


def set_random_state(saved: dict[str, Any]) -> None:
    version, words, gaussian = saved["python"]
    random.setstate((version, tuple(words), gaussian))
    numpy.random.set_state(tuple(saved["numpy"]))
    states = {
        kind: state if isinstance(state, torch.Tensor) else copied_tensor(state)
        for kind, state in saved["torch"].items()
    }
    if "cpu" in states:
        torch.set_rng_state(states["cpu"])
    device = _accelerator()
    if device is not None and device.type in states:  # A run may move to another kind of device.
        torch.get_device_module(device).set_rng_state(states[device.type], device)
