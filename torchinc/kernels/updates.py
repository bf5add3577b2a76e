"""The steps of an optimizer, in place."""

import torch
from torch import Tensor


def norm(gradient: Tensor) -> Tensor:
    wide = torch.promote_types(gradient.dtype, torch.float32)
    return torch.linalg.vector_norm(gradient, dtype=wide)


def clip_(gradient: Tensor, gradient_norm: Tensor, threshold: float) -> None:
    """Scale the gradient down, if need be, until its norm is the threshold."""
    gradient.mul_(torch.where(gradient_norm > threshold, threshold / gradient_norm, 1))


def drop_unless_finite_(gradient: Tensor, gradient_norm: Tensor) -> None:
    gradient.masked_fill_(~gradient_norm.isfinite(), 0)


def add_scaled_(target: Tensor, direction: Tensor, scale: float) -> None:
    target.add_(direction, alpha=scale)


def update_moments_(
    gradient: Tensor, mom1: Tensor, mom2: Tensor, beta1: float, beta2: float
) -> None:
    mom1.mul_(beta1).add_(gradient, alpha=1 - beta1)
    mom2.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)


def adam_step_(
    weights: Tensor, mom1: Tensor, mom2: Tensor, eps: float, rate: float, mod_rate: float = 1
) -> None:
    """`eps` joins the uncorrected root. The caller folds both bias corrections into `rate`."""
    root = mom2.sqrt() if mod_rate == 1 else mom2.sqrt().mul_(mod_rate)
    weights.addcdiv_(mom1, root.add_(eps), value=-rate)


def update_average_(average: Tensor, weights: Tensor, step: int, max_decay: float = 0.9999) -> None:
    decay = min((1 + step) / (10 + step), max_decay)
    average.lerp_(weights.to(average.dtype), 1 - decay)
