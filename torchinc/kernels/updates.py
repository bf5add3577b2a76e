"""The steps of an optimizer, in place, each on a list of tensors that are on one device.

An accelerator runs each step for the whole list in a few launches.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

# A step count at which Adam's bias corrections have come to exactly 1.
_UNCORRECTED_STEP = 1e30


def norms(gradients: list[Tensor]) -> Tensor:
    """(len(gradients),)"""
    wide = torch.promote_types(gradients[0].dtype, torch.float32)
    return torch.stack(torch._foreach_norm(gradients, 2, dtype=wide))


def clip_(gradients: list[Tensor], their_norms: Sequence[float], threshold: float) -> None:
    """Scale each gradient down, if need be, until its norm is the threshold."""
    if long := [(dW, threshold / n) for dW, n in zip(gradients, their_norms) if n > threshold]:
        torch._foreach_mul_([dW for dW, _ in long], [scale for _, scale in long])


def clear_(gradients: list[Tensor]) -> None:
    torch._foreach_zero_(gradients)


def add_scaled_(targets: list[Tensor], directions: list[Tensor], scale: float) -> None:
    torch._foreach_add_(targets, directions, alpha=scale)


def adam_(
    weights: list[Tensor],
    gradients: list[Tensor],
    mom1: list[Tensor],
    mom2: list[Tensor],
    betas: tuple[float, float],
    eps: float,
    rate: float,
) -> None:
    """Update the moments, and step by `rate * mom1 / (sqrt(mom2) + eps)`, in one pass.

    `eps` joins the uncorrected root, so the caller folds both bias corrections into `rate`.
    """
    given, device = (weights, gradients, mom1, mom2), weights[0].device
    dtype = torch.promote_types(mom1[0].dtype, torch.float32)
    # The fused kernel reads raw memory, all of one type.
    W, dW, first, second = usable = [[t.to(dtype).contiguous() for t in each] for each in given]
    steps = [torch.full((), _UNCORRECTED_STEP, dtype=torch.float32, device=device)] * len(W)
    settings = {"lr": rate, "beta1": betas[0], "beta2": betas[1], "eps": eps, "weight_decay": 0.0}
    torch.ops.aten._fused_adam_(
        W, dW, first, second, [], steps, **settings, amsgrad=False, maximize=False
    )
    for originals, results in zip(given, usable):
        for original, result in zip(originals, results):
            if result is not original:
                original.copy_(result)


def update_averages_(
    averages: list[Tensor], weights: list[Tensor], step: int, max_decay: float = 0.9999
) -> None:
    decay = min((1 + step) / (10 + step), max_decay)
    torch._foreach_lerp_(averages, [W.to(averages[0].dtype) for W in weights], 1 - decay)
