"""Pooling over sequences that lie end to end. Their `lengths` add up to the number of rows."""

import math

import torch
from torch import Tensor

_SUM, _MAX = 0, 2  # The modes of `embedding_bag`.


def segment_of_row(lengths: Tensor, rows: int) -> Tensor:
    """(seqs,) -> (rows,): the sequence that each row is in."""
    # repeat_interleave would do, but in ONNX it takes time and memory for rows times seqs.
    ends = lengths.cumsum(0)
    marks = ends.new_zeros(rows + 1, dtype=torch.int32)
    return marks.scatter_add_(0, ends, torch.ones_like(ends, dtype=torch.int32))[:rows].cumsum(0)


def starts(lengths: Tensor) -> Tensor:
    """(seqs,): each sequence's first row."""
    return lengths.cumsum(0) - lengths


def _as_bags(X: Tensor, lengths: Tensor, mode: int) -> tuple[Tensor, ...]:
    """For accelerators, where one thread then goes through each sequence in order.

    Scattering needs atomics there. CUDA's add in any order, and MPS lacks some for integers.
    """
    rows = torch.arange(X.shape[0], device=X.device)
    return torch.embedding_bag(X.contiguous(), rows, starts(lengths), mode=mode)


def reduce_sum(X: Tensor, lengths: Tensor) -> Tensor:
    """(rows, width), (seqs,) -> (seqs, width)"""
    if not X.is_cpu and X.numel():
        return _as_bags(X, lengths, _SUM)[0]
    sums, segment = X.new_zeros(lengths.shape[0], X.shape[1]), segment_of_row(lengths, X.shape[0])
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        # In ONNX, index_add becomes ScatterND, which loses updates on onnxruntime's threads.
        return sums.scatter_add(0, segment.unsqueeze(1).expand_as(X), X)
    return sums.index_add_(0, segment, X)


def backprop_reduce_sum(dY: Tensor, lengths: Tensor, rows: int) -> Tensor:
    return dY.index_select(0, segment_of_row(lengths, rows))


def reduce_first(X: Tensor, lengths: Tensor) -> Tensor:
    return X.index_select(0, starts(lengths))


def backprop_reduce_first(dY: Tensor, lengths: Tensor, rows: int) -> Tensor:
    return dY.new_zeros(rows, dY.shape[1]).index_copy_(0, starts(lengths), dY)


def reduce_last(X: Tensor, lengths: Tensor) -> Tensor:
    return X.index_select(0, lengths.cumsum(0) - 1)


def backprop_reduce_last(dY: Tensor, lengths: Tensor, rows: int) -> Tensor:
    return dY.new_zeros(rows, dY.shape[1]).index_copy_(0, lengths.cumsum(0) - 1, dY)


def _divide_by_length(Y: Tensor, lengths: Tensor) -> Tensor:
    return Y / lengths.clamp(min=1).unsqueeze(1)


def reduce_mean(X: Tensor, lengths: Tensor) -> Tensor:
    """(rows, width), (seqs,) -> (seqs, width), with zeros for an empty sequence."""
    return _divide_by_length(reduce_sum(X, lengths), lengths)


def backprop_reduce_mean(dY: Tensor, lengths: Tensor, rows: int) -> Tensor:
    return backprop_reduce_sum(_divide_by_length(dY, lengths), lengths, rows)


def reduce_max(X: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, width), (seqs,) -> the maxima and their positions in each sequence, (seqs, width).

    Ties go to the earliest row. A NaN wins only as the first of its sequence.
    """
    if not X.is_cpu and X.numel():
        maxima, _, _, their_rows = _as_bags(X, lengths, _MAX)
        return maxima, (their_rows - starts(lengths).unsqueeze(1)).int()
    if not X.is_cpu:
        empty = X.new_empty(lengths.shape[0], X.shape[1])
        return empty, empty.int()
    rows, width = X.shape
    segment, first = segment_of_row(lengths, rows), starts(lengths)
    position = (torch.arange(rows, device=X.device) - first[segment]).unsqueeze(1)
    rank_of_nan = torch.where(position == 0, math.inf, -math.inf).to(X.dtype)
    ranks = torch.where(X.isnan(), rank_of_nan, X)
    targets = segment.unsqueeze(1).expand(rows, width)
    best = X.new_full((lengths.shape[0], width), -math.inf)
    best.scatter_reduce_(0, targets, ranks, "amax")
    candidates = torch.where(ranks == best.index_select(0, segment), position.int(), rows)
    which = candidates.new_full(best.shape, rows).scatter_reduce_(0, targets, candidates, "amin")
    return X.gather(0, which + first.unsqueeze(1)), which


def backprop_reduce_max(dY: Tensor, which: Tensor, lengths: Tensor, rows: int) -> Tensor:
    return dY.new_zeros(rows, dY.shape[1]).scatter_(0, which + starts(lengths).unsqueeze(1), dY)
