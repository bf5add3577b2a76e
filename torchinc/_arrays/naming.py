"""Devices' names, and what each can hold."""

import torch

# The simulated accelerators are two devices of one torch backend.
SIMULATED = {"sim": 0, "sim-mps": 1}


def name_of(device: torch.device) -> str:
    """The inverse of `find_device`."""
    return list(SIMULATED)[device.index or 0] if device.type == "sim" else str(device)


def has_float64(device: torch.device) -> bool:
    kind = device.type
    return kind != "mps" and not (kind == "sim" and device.index == SIMULATED["sim-mps"])
