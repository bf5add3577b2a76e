"""The largest of each unit's pieces. Ties go to the first, and only a first NaN can win."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .tuning import MAX_VALUES_TO_COMPARE

_Piece = TypeVar("_Piece")


def maxout(X: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, nO, nP) -> the maxima and their int32 positions, each (rows, nO)."""

    def better(left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        wins = right[0] > left[0]
        return torch.where(wins, right[0], left[0]), torch.where(wins, right[1], left[1])

    positions = torch.arange(X.shape[2], dtype=torch.int32, device=X.device).expand_as(X)
    best, which = _winner(list(zip(X.unbind(2), positions.unbind(2))), better)
    return _fresh(best), _fresh(which)


def maxout_values(X: Tensor, pieces: int) -> Tensor:
    """(rows, nO * nP) -> (rows, nO)"""
    each = X.unflatten(1, (X.shape[1] // pieces, pieces)).unbind(2)
    return _fresh(_winner(each, lambda left, right: torch.where(right > left, right, left)))


def backprop_maxout(dY: Tensor, which: Tensor, pieces: int) -> Tensor:
    """(rows, nO), (rows, nO) -> (rows, nO, nP)"""
    return dY.new_zeros(*dY.shape, pieces).scatter_(2, which.long().unsqueeze(2), dY.unsqueeze(2))


def _winner(pieces: Sequence[_Piece], better: Callable[[_Piece, _Piece], _Piece]) -> _Piece:
    winner, *others = pieces
    if len(others) == 2:  # thinc compares three pieces from the right, which matters with a NaN.
        others = [better(*others)]
    for other in others:
        winner = better(winner, other)
    return winner


def _fresh(X: Tensor) -> Tensor:
    return X.clone(memory_format=torch.contiguous_format)


def fast_maxout(X: Tensor) -> tuple[Tensor, Tensor]:
    best = _pool(X.flatten(1), X.shape[2])
    if best is None:
        return maxout(X)
    # The position is the number of leading pieces below the maximum. This is four times as fast as
    # asking torch for it.
    *earlier, _ = X.unbind(2)
    if not earlier:
        return best, torch.zeros_like(best, dtype=torch.int32)
    which = earlier.pop().ne(best).int()
    for piece in reversed(earlier):
        which.add_(1).mul_(piece.ne(best))
    return best, which


def fast_maxout_values(X: Tensor, pieces: int) -> Tensor:
    best = _pool(X, pieces)
    return maxout_values(X, pieces) if best is None else best


def _pool(X: Tensor, pieces: int) -> Tensor | None:
    """The maxima, or None where pooling can't be used. It is ten times as fast as `max`."""
    size = X.numel()
    if not (X.is_cpu and size):
        return None
    best = torch.max_pool1d(X, pieces)
    # Pooling lets any NaN win. Looking for one is cheap here, but would stall an accelerator.
    if size <= pieces * MAX_VALUES_TO_COMPARE:
        return best if torch.equal(best, best) else None
    return None if math.isnan(best.sum().item()) else best  # Infinities of both signs count too.
