"""The largest of each unit's pieces. Ties go to the first, and only a first NaN can win."""

import torch
from torch import Tensor


def maxout(X: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, nO, nP) -> the maxima and their int32 positions, each (rows, nO)."""
    best = _pool(X.flatten(1), X.shape[2])
    if best is None:
        return _compare_pieces(X)
    # The position is the number of leading pieces that fall short. This is four times as fast as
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
    return _compare_pieces(X.unflatten(1, (-1, pieces)))[0] if best is None else best


def backprop_maxout(dY: Tensor, which: Tensor, pieces: int) -> Tensor:
    """(rows, nO), (rows, nO) -> (rows, nO, nP)"""
    return dY.new_zeros(*dY.shape, pieces).scatter_(2, which.unsqueeze(2), dY.unsqueeze(2))


def _pool(X: Tensor, pieces: int) -> Tensor | None:
    """The maxima by pooling, ten times as fast as `max` over a short axis. None if it won't do."""
    if not X.is_cpu or X.numel() == 0:
        return None
    best = torch.max_pool1d(X, pieces)
    # Pooling lets any NaN win. Looking for one is cheap here, but would stall an accelerator.
    total = best.sum().item()
    return best if total == total else None


def _compare_pieces(X: Tensor) -> tuple[Tensor, Tensor]:
    def better(left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        wins = right[0] > left[0]
        return torch.where(wins, right[0], left[0]), torch.where(wins, right[1], left[1])

    positions = torch.arange(X.shape[2], dtype=torch.int32, device=X.device).expand_as(X)
    winner, *others = zip(X.unbind(2), positions.unbind(2))
    if len(others) == 2:  # thinc brackets three pieces from the right, which shows with a NaN.
        others = [better(*others)]
    for other in others:
        winner = better(winner, other)
    return winner[0].contiguous().clone(), winner[1].contiguous().clone()
