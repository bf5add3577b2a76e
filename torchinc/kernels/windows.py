"""Each row joined with its neighbours."""

import torch
from torch import Tensor

from .segments import segment_of_row


def pad_rows(X: Tensor, before: int, after: int) -> Tensor:
    """A copy with rows of zeros at each end."""
    tail = X.shape[1:]
    if 0 in tail or not before + after:  # torch 2.4 refuses to pad if the result may be empty.
        return torch.cat([X.new_zeros(before, *tail), X, X.new_zeros(after, *tail)])
    return torch.constant_pad_nd(X, (0, 0) * len(tail) + (before, after))


def seq2col(X: Tensor, window: int, lengths: Tensor | None = None) -> Tensor:
    """(rows, width) -> (rows, (2 * window + 1) * width), with zeros beyond a sequence's ends."""
    rows, width = X.shape
    span = 2 * window + 1
    padded = pad_rows(X, window, window)
    columns = torch.cat([padded.narrow(0, offset, rows) for offset in range(span)], 1)
    if lengths is None:
        return columns
    kept = _in_same_sequence(lengths, rows, window)
    return torch.where(kept, columns.view(rows, span, width), 0).reshape(rows, span * width)


def fast_seq2col(X: Tensor, window: int) -> Tensor:
    """In fewer operators, and without lengths."""
    return whole_windows(pad_rows(X, window, window), window).contiguous()


def whole_windows(X: Tensor, window: int) -> Tensor:
    """(rows, nI) -> (rows - 2 * window, (2 * window + 1) * nI), as a view whose rows overlap."""
    rows, width = X.shape
    return X.contiguous().as_strided((rows - 2 * window, (2 * window + 1) * width), (width, 1))


def backprop_seq2col(dY: Tensor, window: int, lengths: Tensor | None = None) -> Tensor:
    """(rows, (2 * window + 1) * width) -> (rows, width)"""
    rows, span = dY.shape[0], 2 * window + 1
    d_columns = dY.reshape(rows, span, dY.shape[1] // span)
    if lengths is not None:
        d_columns = torch.where(_in_same_sequence(lengths, rows, window), d_columns, 0)
    d_padded = dY.new_zeros(rows + 2 * window, d_columns.shape[2])
    for offset in reversed(range(span)):  # thinc's order of addition, and so its rounding.
        d_padded[offset : offset + rows].add_(d_columns[:, offset])
    return d_padded[window : window + rows]


def _in_same_sequence(lengths: Tensor, rows: int, window: int) -> Tensor:
    """(rows, 2 * window + 1, 1): whether each neighbour belongs to its row's sequence."""
    sequence = segment_of_row(lengths, rows).unsqueeze(1) + 1  # Zero is left for the padding.
    return (seq2col(sequence, window) == sequence).unsqueeze(2)
