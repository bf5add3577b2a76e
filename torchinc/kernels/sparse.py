"""A linear model over hashed features, each of which has two weights per class."""

import torch
from torch import Tensor

from .hashing import hash_pair, ngrams, to_rows
from .segments import backprop_reduce_sum, reduce_sum, segment_of_row
from .windows import pad_rows


def weight_positions(keys: Tensor, classes: int, length: int, overlapping: bool) -> Tensor:
    """(count,) -> (2, classes, count): where each key's weights are in the flat array.

    `overlapping` is the layout of SparseLinear.v1, whose classes share weights.
    """
    hashes = hash_pair(keys)
    buckets = hashes & (length - 1) if overlapping else to_rows(hashes, length)
    offsets = torch.arange(classes, device=keys.device) * (1 if overlapping else length)
    return buckets.unsqueeze(1) + offsets.unsqueeze(1)


def sparse_linear(
    values: Tensor, W: Tensor, b: Tensor, positions: Tensor, lengths: Tensor
) -> Tensor:
    """(count,) values, in sequences of the given lengths -> (seqs, classes)"""
    first, second = W.index_select(0, positions.flatten()).view(positions.shape).unbind()
    return reduce_sum((first + second).mul_(values).T, lengths).add_(b)


def backprop_sparse_linear(
    dY: Tensor, values: Tensor, positions: Tensor, lengths: Tensor, size: int
) -> Tensor:
    """The gradient of the flat weights, (size,)."""
    per_key = backprop_reduce_sum(dY, lengths, values.shape[0]).mul_(values.unsqueeze(1))
    per_weight = per_key.T.expand_as(positions)
    return dY.new_zeros(size).index_add_(0, positions.flatten(), per_weight.flatten())


def ngram_features(keys: Tensor, lengths: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """(rows,) -> the keys of the n-grams up to `size` that start at each row, (rows, size), and
    float32 ones for those that end within their sequence, with zeros for the others."""
    rows = keys.shape[0]
    padded = pad_rows(keys, 0, size - 1)
    features = [keys, *(ngrams(padded[: rows + n - 1], n) for n in range(2, size + 1))]
    ends = lengths.cumsum(0)[segment_of_row(lengths, rows)]
    remaining = (ends - torch.arange(rows, device=keys.device)).unsqueeze(1)
    return torch.stack(features, 1), (torch.arange(size, device=keys.device) < remaining).float()
