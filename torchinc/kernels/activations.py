"""Elementwise functions. Each gradient takes `dY` first, and returns `dX`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .onednn import generating_code

# thinc's sigmoid and sequence softmax saturate here, and trained weights have come to expect it.
SATURATION = 20
HARD_SIGMOID_SLOPE = 0.2
MOBILENET_SLOPE = 1 / 6
MISH_THRESHOLD = 20
INV_SQRT2 = 1 / math.sqrt(2)
INV_SQRT_2PI = 1 / math.sqrt(2 * math.pi)


def sigmoid(X: Tensor) -> Tensor:
    return X.clamp(-SATURATION, SATURATION).sigmoid_()


def dsigmoid(Y: Tensor) -> Tensor:
    """The sigmoid's derivative, from its output."""
    return (1 - Y).mul_(Y)


def backprop_sigmoid(dY: Tensor, Y: Tensor) -> Tensor:
    return dY * dsigmoid(Y)


def dtanh(Y: Tensor) -> Tensor:
    """tanh's derivative, from its output."""
    return 1 - Y.square()


def sechsq(X: Tensor) -> Tensor:
    return X.clamp(-SATURATION, SATURATION).cosh_().pow_(-2)


def erf(X: Tensor) -> Tensor:
    return X.erf()


def relu(X: Tensor) -> Tensor:
    return X.relu()


def backprop_relu(dY: Tensor, Y: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(dY, Y, 0)


def clipped_linear(X: Tensor, slope: float, offset: float, low: float, high: float) -> Tensor:
    return (X * slope).add_(offset).clamp_(low, high)


def backprop_clipped_linear(
    dY: Tensor, X: Tensor, slope: float, offset: float, low: float, high: float
) -> Tensor:
    if slope == 0:
        return torch.zeros_like(dY)
    start, end = sorted(((low - offset) / slope, (high - offset) / slope))
    return torch.where(X.gt(start) & X.lt(end), dY * slope, 0)


def swish(X: Tensor) -> Tensor:
    return sigmoid(X) * X


def backprop_swish(dY: Tensor, X: Tensor, Y: Tensor) -> Tensor:
    return torch.addcmul(Y, sigmoid(X), 1 - Y).mul_(dY)


def hard_swish(X: Tensor, slope: float = HARD_SIGMOID_SLOPE) -> Tensor:
    """X times a gate that rises from 0 to 1 with the given slope, through a half at zero."""
    return clipped_linear(X, slope, 0.5, 0, 1).mul_(X)


def backprop_hard_swish(dY: Tensor, X: Tensor, slope: float = HARD_SIGMOID_SLOPE) -> Tensor:
    on_ramp = X.abs() <= 0.5 / slope
    return torch.where(on_ramp, X * (2 * slope) + 0.5, X > 0).mul_(dY)


def _dish_ratio(X: Tensor) -> Tensor:
    """X / sqrt(1 + X²)"""
    return X.square().add_(1).rsqrt_() * X


def dish(X: Tensor) -> Tensor:
    return _dish_ratio(X).add_(1).mul_(0.5).mul_(X)


def backprop_dish(dY: Tensor, X: Tensor) -> Tensor:
    ratio = _dish_ratio(X)
    return torch.sub(ratio, ratio**3, alpha=0.5).add_(0.5).mul_(dY)


@generating_code
def gelu(X: Tensor, approximate: str = "none") -> Tensor:
    return F.gelu(X, approximate=approximate)


@generating_code
def backprop_gelu(dY: Tensor, X: Tensor, approximate: str = "none") -> Tensor:
    return torch.ops.aten.gelu_backward(dY, X, approximate=approximate)


def mish(X: Tensor, threshold: float = MISH_THRESHOLD) -> Tensor:
    """Mish below the threshold, and the identity from there on."""
    return torch.where(X.ge(threshold), X, F.mish(X))


def backprop_mish(dY: Tensor, X: Tensor, threshold: float = MISH_THRESHOLD) -> Tensor:
    return torch.where(X.ge(threshold), dY, torch.ops.aten.mish_backward(dY, X))


def gaussian_cdf(X: Tensor) -> Tensor:
    return erf(X * INV_SQRT2).add_(1).mul_(0.5)


def gaussian_pdf(X: Tensor) -> Tensor:
    return X.square().mul_(-0.5).exp_().mul_(INV_SQRT_2PI)
