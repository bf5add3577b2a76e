"""What sets devices apart, and sending tensors to them without making the host wait."""

from collections.abc import Hashable
from functools import lru_cache

import torch
from torch import Tensor

from .modes import ordinary_mode

# The simulated accelerators are two devices of one torch backend.
SIMULATED = {"sim": 0, "sim-mps": 1}


def is_like_mps(device: torch.device) -> bool:
    kind = device.type
    return kind == "mps" or (kind == "sim" and device.index == SIMULATED["sim-mps"])


def is_like_cuda(device: torch.device) -> bool:
    kind = device.type
    return kind == "cuda" or (kind == "sim" and device.index != SIMULATED["sim-mps"])


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """The tensor on the device. The caller may edit or drop the original straight away.

    CUDA has read pageable memory by the time that a non-blocking copy returns. It reads pinned
    memory later, and MPS reads any memory later (pytorch/pytorch#189690), so those copies block.
    """
    if tensor.device == device:
        return tensor
    can_queue = tensor.is_cpu and is_like_cuda(device) and not tensor.is_pinned()
    return tensor.to(device, non_blocking=can_queue)


@lru_cache(maxsize=256)
def constant(integers: Hashable, device: torch.device) -> Tensor:
    """A range or nested tuples as an int64 tensor kept on the device. Never edit or trace it."""
    with ordinary_mode():  # The copy blocks, so any stream may read it.
        return torch.tensor(integers, dtype=torch.int64, device=device)
