"""A stacked LSTM with thinc's weights, whose gates are ordered forget, input, output, cell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .segments import segment_of_row, starts


class Weights(NamedTuple):
    Wx: Tensor
    bx: Tensor
    Wh: Tensor
    bh: Tensor


def weight_shapes(depth: int, dirs: int, nH: int, nI: int) -> Iterator[tuple[int, ...]]:
    """The flat parameter array's blocks, in order: Wx, bx, Wh and bh of each layer's directions."""
    for width in [nI] + [nH * dirs] * (depth - 1):
        yield from [(4 * nH, width), (4 * nH,), (4 * nH, nH), (4 * nH,)] * dirs


def unpack(params: Tensor, depth: int, dirs: int, nH: int, nI: int) -> list[Weights]:
    """Views of each layer's directions."""
    shapes = list(weight_shapes(depth, dirs, nH, nI))
    parts = params.split([math.prod(shape) for shape in shapes])
    blocks = [part.view(shape) for part, shape in zip(parts, shapes)]
    return [Weights(*blocks[start : start + 4]) for start in range(0, len(blocks), 4)]


def lstm(
    params: Tensor,
    first_hiddens: Tensor,
    first_cells: Tensor,
    X: Tensor,
    lengths: Tensor,
    steps: int,
) -> Tensor:
    """(rows, nI), in sequences of at most `steps` rows -> (rows, dirs * nH)

    The initial states are (depth, dirs, nH).
    """
    depth, dirs, nH = first_cells.shape
    rows, seqs = X.shape[0], lengths.shape[0]
    sequence = segment_of_row(lengths, rows)
    step = torch.arange(rows, device=X.device) - starts(lengths)[sequence]
    # Each row's place in a (steps, seqs) grid. The second direction reads its sequence backwards.
    places = step * seqs + sequence, (lengths[sequence] - 1 - step) * seqs + sequence
    weights = unpack(params, depth, dirs, nH, X.shape[1])
    for layer in range(depth):
        outputs = []
        for direction in range(dirs):
            grid = X.new_zeros(steps * seqs, X.shape[1]).index_copy(0, places[direction], X)
            first = [each[layer, direction] for each in (first_hiddens, first_cells)]
            Y = _torch_lstm(grid.view(steps, seqs, -1), first, weights[layer * dirs + direction])
            outputs.append(Y.flatten(0, 1).index_select(0, places[direction]))
        X = torch.cat(outputs, 1)
    return X


def _torch_lstm(grid: Tensor, first: list[Tensor], weights: Weights) -> Tensor:
    def reordered(block: Tensor) -> Tensor:
        forget, admit, emit, candidate = block.chunk(4)
        return torch.cat((admit, forget, candidate, emit))

    blocks = [reordered(each) for each in (weights.Wx, weights.Wh, weights.bx, weights.bh)]
    states = [state.expand(1, grid.shape[1], -1).contiguous() for state in first]
    # cuDNN can go backwards only in training mode, which without dropout changes nothing else.
    return torch.lstm(grid, states, blocks, True, 1, 0.0, torch.is_grad_enabled(), False, False)[0]
