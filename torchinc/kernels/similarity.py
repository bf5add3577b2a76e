"""Cauchy similarity: 1 / (1 + a weighted squared distance)."""

from torch import Tensor

from .precision import at_full_precision


def closeness(distance: Tensor) -> Tensor:
    return (distance + 1).reciprocal_()


def backprop_closeness(dY: Tensor, Y: Tensor) -> Tensor:
    return -dY * Y.square()


def cauchy(X1: Tensor, X2: Tensor, W: Tensor) -> Tensor:
    """(rows, width), (rows, width), (width,) -> (rows,)"""
    return closeness((X1 - X2).square_() @ W)


@at_full_precision
def backprop_cauchy(
    dY: Tensor, Y: Tensor, X1: Tensor, X2: Tensor, W: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X1, X2 and W."""
    difference = X1 - X2
    d_distance = backprop_closeness(dY.reshape(Y.shape), Y)
    dX1 = d_distance.outer(2 * W).mul_(difference)
    return dX1, -dX1, d_distance @ difference.square_()
