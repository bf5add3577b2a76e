"""Sinusoidal position vectors."""

import torch
from torch import Tensor


def position_encode(count: int, width: int, period: int, device: torch.device) -> Tensor:
    """(count, width), as thinc has it: twice the usual exponent, and a repeat in an odd column."""
    column = torch.arange(width, device=device)
    pair = (column // 2).clamp_(max=max(width // 2 - 1, 0))
    wavelength = float(period) ** ((4 * pair).float() / width)
    angle = torch.arange(count, dtype=torch.float32, device=device).unsqueeze(1) / wavelength
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())
