"""A stacked LSTM with thinc's weights, whose gates are ordered forget, input, output, cell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .linear import affine
from .modes import is_for_onnx
from .packing import places_by_step, to_steps
from .precision import without_cpu_autocast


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
    steps: int | None = None,
) -> Tensor:
    """(rows, nI) -> (rows, dirs * nH), from initial states (depth, dirs, nH).

    steps: the longest length. With it, torch's own LSTM takes all sequences at once, but
        torch.export and torch.compile can't follow that. Without it, the rows are taken one by one.
    """
    depth, dirs, nH = first_cells.shape
    weights = unpack(params, depth, dirs, nH, X.shape[1])
    for layer in range(depth):
        Ys = []
        for direction in range(dirs):
            first = [first_hiddens[layer, direction], first_cells[layer, direction]]
            arguments = X, lengths, first, weights[layer * dirs + direction], direction == 1
            Ys.append(_row_by_row(*arguments) if steps is None else _in_step(*arguments, steps))
        X = torch.cat(Ys, 1)
    return X


def _in_step(
    X: Tensor, lengths: Tensor, first: list[Tensor], weights: Weights, backwards: bool, steps: int
) -> Tensor:
    def in_torchs_order(block: Tensor) -> Tensor:
        forget, admit, emit, candidate = block.chunk(4)
        return torch.cat((admit, forget, candidate, emit))

    places, seqs = places_by_step(lengths, X.shape[0], backwards), lengths.shape[0]
    blocks = [in_torchs_order(each) for each in (weights.Wx, weights.Wh, weights.bx, weights.bh)]
    states = [state.repeat(1, seqs, 1) for state in first]
    # cuDNN can go backwards only in training mode, which without dropout changes nothing else.
    options = states, blocks, True, 1, 0.0, torch.is_grad_enabled(), False, False
    grid = to_steps(X, places, steps, seqs)
    Y = without_cpu_autocast(lambda X: torch.lstm(X, *options)[0], grid, blocks[0].dtype)
    return Y.flatten(0, 1).index_select(0, places)


def _row_by_row(
    X: Tensor, lengths: Tensor, first: list[Tensor], weights: Weights, backwards: bool
) -> Tensor:
    from torch._higher_order_ops.scan import scan  # It stays a loop in a trace.

    seqs = lengths.shape[0]
    is_first = (places_by_step(lengths, X.shape[0], backwards) < seqs).unsqueeze(1).to(X.dtype)
    operands = [affine(X, weights.Wx, weights.bx + weights.bh), weights.Wh, *first]
    # The ONNX exporter fails on a scan that has gradients.
    from_inputs, Wh, hidden0, cell0 = [
        t.detach().clone() if is_for_onnx() else t.clone() for t in operands
    ]

    def step(before: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        hidden, cell = (torch.where(row[1] > 0, *pair) for pair in zip((hidden0, cell0), before))
        forget, admit, emit, candidate = (row[0] + Wh @ hidden).chunk(4)
        cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        return [hidden, cell], hidden.clone()

    rows = [each.flip(0) if backwards else each for each in (from_inputs, is_first)]
    Y = scan(step, [hidden0.clone(), cell0.clone()], rows)[1]
    return Y.flip(0) if backwards else Y
