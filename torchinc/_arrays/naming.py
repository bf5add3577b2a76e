"""Devices' names, and whether each has float64."""

import torch

from ..kernels.devices import SIMULATED as SIMULATED
from ..kernels.devices import is_like_mps


def name_of(device: torch.device) -> str:
    """The inverse of `find_device`."""
    return list(SIMULATED)[device.index or 0] if device.type == "sim" else str(device)


def has_float64(device: torch.device) -> bool:
    return not is_like_mps(device)
