"""Softmax, along an axis or along sequences, and the attention built on it."""

from torch import Tensor

from .activations import SATURATION
from .segments import backprop_reduce_sum, reduce_sum


def softmax(X: Tensor, axis: int | tuple[int, ...] | None = -1, temperature: float = 1) -> Tensor:
    scores = X if temperature == 1 else X / temperature
    if isinstance(axis, int):
        return scores.softmax(axis)
    axes = tuple(range(X.ndim)) if axis is None else axis
    return (scores - scores.logsumexp(axes, keepdim=True)).exp_()


def backprop_softmax(Y: Tensor, dY: Tensor, axis: int = -1, temperature: float = 1) -> Tensor:
    dX = (dY - (Y * dY).sum(axis, keepdim=True)).mul_(Y)
    return dX if temperature == 1 else dX.div_(temperature)


def _sequence_totals(X: Tensor, lengths: Tensor) -> Tensor:
    return backprop_reduce_sum(reduce_sum(X, lengths), lengths, X.shape[0])


def softmax_sequences(X: Tensor, lengths: Tensor) -> Tensor:
    """(rows, width), (seqs,) -> (rows, width), where each sequence's columns add up to one."""
    weights = X.clamp(-SATURATION, SATURATION).exp_()
    return weights / _sequence_totals(weights, lengths)


def backprop_softmax_sequences(dY: Tensor, Y: Tensor, lengths: Tensor) -> Tensor:
    return (dY - _sequence_totals(Y * dY, lengths)).mul_(Y)


def attention(keys: Tensor, query: Tensor, lengths: Tensor) -> Tensor:
    """(rows, width), (width,), (seqs,) -> (rows, 1): each sequence's weights add up to one."""
    return softmax_sequences(keys @ query.unsqueeze(1), lengths)


def backprop_weighting(dY: Tensor, X: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of `X * weights`, for X (rows, width) and weights (rows, 1)."""
    return dY * weights, (dY * X).sum(1, keepdim=True)
