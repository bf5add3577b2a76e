"""Layer normalization."""

import torch
from torch import Tensor

_EPSILON = 1e-8


def layer_norm(X: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(rows, width) -> the output, and each row's mean and inverse deviation, (rows, 1)."""
    return torch.native_layer_norm(X, gain.shape, gain, bias, _EPSILON)


def backprop_layer_norm(
    dY: Tensor, X: Tensor, mean: Tensor, inverse_deviation: Tensor, gain: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X, the gain and the bias."""
    return torch.ops.aten.native_layer_norm_backward(
        dY.contiguous(), X, gain.shape, mean, inverse_deviation, gain, bias, [True, True, True]
    )
