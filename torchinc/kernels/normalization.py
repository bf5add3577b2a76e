"""Layer normalization."""

import torch
from torch import Tensor

from .devices import is_like_mps

_EPSILON = 1e-8


def layer_norm(X: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(rows, width) -> the output, and each row's mean and inverse deviation, (rows, 1)."""
    if not X.is_cpu and is_like_mps(X.device):
        return _in_two_passes(X, gain, bias)
    return torch.native_layer_norm(X, gain.shape, gain, bias, _EPSILON)


def normalized(X: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """`layer_norm`'s output alone."""
    if not X.is_cpu:
        return layer_norm(X, gain, bias)[0]
    return torch.layer_norm(X, gain.shape, gain, bias, _EPSILON, False)


def _in_two_passes(X: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """torch's MPS kernel takes a variance below 1e-6 for zero (pytorch/pytorch#190491)."""
    mean = X.mean(-1, keepdim=True)
    centered = X - mean
    inverse_deviation = (centered.square().mean(-1, keepdim=True) + _EPSILON).rsqrt()
    return torch.addcmul(bias, centered * inverse_deviation, gain), mean, inverse_deviation


def backprop_layer_norm(
    dY: Tensor, X: Tensor, mean: Tensor, inverse_deviation: Tensor, gain: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X, the gain and the bias."""
    return torch.ops.aten.native_layer_norm_backward(
        dY.contiguous(), X, gain.shape, mean, inverse_deviation, gain, bias, [True, True, True]
    )


def _standardized(X: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm` of the second axis, which is moved to the end, with no gain or bias."""
    return layer_norm(
        X.movedim(1, -1).contiguous(), X.new_ones(X.shape[1]), X.new_zeros(X.shape[1])
    )


def broadcast_layer_norm(X: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """(rows, n, ...), standardized over n. The gain and the bias broadcast along the last axis."""
    return torch.addcmul(bias, _standardized(X)[0].movedim(-1, 1), gain)


def backprop_broadcast_layer_norm(
    dY: Tensor, X: Tensor, gain: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X, the gain and the bias."""
    standard, *moments = _standardized(X)
    d_standard, rows = (each.movedim(1, -1) for each in ((dY * gain).sum_to_size(X.shape), X))
    ones = X.new_ones(X.shape[1])
    dX = backprop_layer_norm(d_standard, rows.contiguous(), moments[0], moments[1], ones, ones)[0]
    d_gain = (dY * standard.movedim(-1, 1)).sum_to_size(gain.shape)
    return dX.movedim(-1, 1), d_gain, dY.sum_to_size(gain.shape)
