"""Dropout masks."""

import torch
from torch import Tensor


def dropout_mask(shape: tuple[int, ...], rate: float, seed: int, device: torch.device) -> Tensor:
    """float32 zeros with probability `rate`, and 1 / (1 - rate) elsewhere."""
    # The simulated devices have no generators of their own.
    generator = torch.Generator("cpu" if device.type == "sim" else device).manual_seed(seed)
    draws = torch.rand(shape, generator=generator, dtype=torch.float32, device=device)
    return draws.ge_(rate).mul_(1 / (1 - rate))
