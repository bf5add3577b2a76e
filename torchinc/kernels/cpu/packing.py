"""Gaps between sequences, by copying whole slices. The lengths are on the host."""

import torch
from torch import Tensor

from ..windows import pad_rows


def add_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    """With `pad` rows of zeros between and around the sequences that aren't empty."""
    sizes = list(filter(None, lengths.tolist()))
    if len(sizes) == 1:
        return pad_rows(X, pad, pad)
    gap = X.new_zeros(pad, *X.shape[1:])
    return torch.cat([gap, *(part for seq in X.split_with_sizes(sizes) for part in (seq, gap))])


def drop_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    sizes = list(filter(None, lengths.tolist()))
    if len(sizes) == 1:
        return X[pad:-pad]
    parts = X.split_with_sizes([pad, *(size for length in sizes for size in (length, pad))])
    return torch.cat(parts[1::2])
