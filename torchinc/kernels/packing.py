"""Moving the rows of sequences that lie end to end."""

import torch
from torch import Tensor

from .segments import segment_of_row, starts
from .windows import pad_rows


def positions_between_gaps(lengths: Tensor, rows: int, pad: int) -> Tensor:
    """(rows,): where each row goes, with `pad` rows before each sequence that isn't empty."""
    shifts = (lengths > 0).long().cumsum(0) * pad
    return torch.arange(rows, device=lengths.device) + shifts[segment_of_row(lengths, rows)]


def add_gaps(X: Tensor, lengths: Tensor, pad: int, total: int) -> Tensor:
    """(rows, ...) -> (total, ...), with `pad` rows of zeros between and around the sequences."""
    positions = positions_between_gaps(lengths, X.shape[0], pad)
    return X.new_zeros(total, *X.shape[1:]).index_copy(0, positions, X)


def drop_gaps(X: Tensor, lengths: Tensor, pad: int, rows: int) -> Tensor:
    """The inverse of `add_gaps`: (total, ...) -> (rows, ...)"""
    return X.index_select(0, positions_between_gaps(lengths, rows, pad))


def fast_add_gaps(X: Tensor, lengths: list[int], pad: int) -> Tensor:
    """By copying whole slices."""
    sizes = list(filter(None, lengths))
    if len(sizes) == 1:
        return pad_rows(X, pad, pad)
    gap = X.new_zeros(pad, *X.shape[1:])
    return torch.cat([gap, *(part for seq in X.split_with_sizes(sizes) for part in (seq, gap))])


def fast_drop_gaps(X: Tensor, lengths: list[int], pad: int) -> Tensor:
    sizes = list(filter(None, lengths))
    if len(sizes) == 1:
        return X[pad:-pad]
    parts = X.split_with_sizes([pad, *(size for length in sizes for size in (length, pad))])
    return torch.cat(parts[1::2])


def places_by_step(lengths: Tensor, rows: int, backwards: bool = False) -> Tensor:
    """(rows,): each row's place in a flattened grid of (steps, seqs)."""
    sequence = segment_of_row(lengths, rows)
    step = torch.arange(rows, device=lengths.device) - starts(lengths)[sequence]
    return (lengths[sequence] - 1 - step if backwards else step) * lengths.shape[0] + sequence


def to_steps(X: Tensor, places: Tensor, steps: int, seqs: int) -> Tensor:
    """(rows, width) -> (steps, seqs, width), padded with zeros."""
    grid = X.new_zeros(steps * seqs, X.shape[1]).index_copy(0, places, X)
    return grid.view(steps, seqs, X.shape[1])
