"""Losses and their gradients, over (rows, width) guesses and truths."""

import torch
from torch import Tensor

_EPSILON = 1e-8


def one_hot(labels: Tensor, classes: int, smoothing: float) -> Tensor:
    """(...) -> float32 (..., classes), with `smoothing` spread evenly over the other classes."""
    others = smoothing / (classes - 1) if smoothing else 0.0
    rows = labels.new_full((*labels.shape, classes), others, dtype=torch.float32)
    return rows.scatter_(-1, labels.unsqueeze(-1), 1 - smoothing)


def outside_unit_interval(X: Tensor) -> bool:
    if X.numel() == 0:
        return False
    low, high = torch.stack(X.aminmax()).tolist()  # One read, on a device.
    return low < 0 or high > 1


def difference(guesses: Tensor, truths: Tensor, mask: Tensor | None = None, *, over: int) -> Tensor:
    """The gradient of the squared error, and of cross-entropy through a softmax."""
    gradient = guesses - truths
    if mask is not None:
        gradient.mul_(mask)
    return gradient if over == 1 else gradient.div_(over)


def sum_of_squares(X: Tensor) -> Tensor:
    return X.square().sum()


def log_loss(truths: Tensor, guesses: Tensor) -> Tensor:
    return -truths * (guesses + _EPSILON).log() - (1 - truths) * (1 - guesses + _EPSILON).log()


def _direction(X: Tensor) -> tuple[Tensor, Tensor]:
    """Unit rows and their norms. The offset gives a row of zeros a direction."""
    X = X + _EPSILON
    norms = torch.linalg.vector_norm(X, dim=1, keepdim=True)
    return X.div_(norms), norms


def cosine_similarity(guesses: Tensor, truths: Tensor) -> Tensor:
    """-> (rows, 1)"""
    return (_direction(guesses)[0] * _direction(truths)[0]).sum(1, keepdim=True)


def _counted(per_row: Tensor, truths: Tensor, ignore_zeros: bool, over: int) -> Tensor:
    if ignore_zeros:
        per_row.masked_fill_((truths == 0).all(1, keepdim=True), 0)
    return per_row.div_(over)


def cosine_distance(guesses: Tensor, truths: Tensor, ignore_zeros: bool, over: int) -> Tensor:
    distances = (1 - cosine_similarity(guesses, truths)).abs_()
    return _counted(distances, truths, ignore_zeros, over).sum()


def backprop_cosine_distance(
    guesses: Tensor, truths: Tensor, ignore_zeros: bool, over: int
) -> Tensor:
    guessed, norms = _direction(guesses)
    gradient = guessed.mul_(cosine_similarity(guesses, truths)).sub_(_direction(truths)[0])
    return _counted(gradient.div_(norms), truths, ignore_zeros, over)
