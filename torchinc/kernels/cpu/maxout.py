"""Maxout by pooling, which is ten times as fast as `max` over a short axis."""

import math

import torch
from torch import Tensor

from .. import maxout as plain

_FEW_VALUES = 4096


def maxout(X: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, nO, nP) -> the maxima and their int32 positions, each (rows, nO)."""
    best = _pool(X.flatten(1), X.shape[2])
    if best is None:
        return plain.maxout(X)
    # The position is the number of leading pieces below the maximum. This is four times as fast as
    # asking torch for it.
    *earlier, _ = X.unbind(2)
    if not earlier:
        return best, torch.zeros_like(best, dtype=torch.int32)
    which = earlier.pop().ne(best).int()
    for piece in reversed(earlier):
        which.add_(1).mul_(piece.ne(best))
    return best, which


def maxout_values(X: Tensor, pieces: int) -> Tensor:
    """(rows, nO * nP) -> (rows, nO)"""
    best = _pool(X, pieces)
    return plain.maxout_values(X, pieces) if best is None else best


def _pool(X: Tensor, pieces: int) -> Tensor | None:
    """The maxima, or None where pooling can't be used."""
    if not X.is_cpu or X.numel() == 0:
        return None
    best = torch.max_pool1d(X, pieces)
    # Pooling lets any NaN win. Looking for one is cheap here, but would stall an accelerator.
    return None if _has_nan(best) else best


def _has_nan(X: Tensor) -> bool:
    """For a large X, it is also true if X has infinities of both signs."""
    if X.numel() <= _FEW_VALUES:  # One operator, but its loop isn't vectorized.
        return not torch.equal(X, X)
    return math.isnan(X.sum().item())
