"""A stacked LSTM over packed rows: every sequence's first step, then the second steps, and so on.

`sizes[t]` sequences are still running at step t, so sizes never rise. It is for eager calls.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .activations import dsigmoid, dtanh
from .linear import fast_affine
from .lstm import unpack
from .precision import at_full_precision


class State(NamedTuple):
    """What the backward pass needs. The first three are (depth, dirs, rows, ...)."""

    hiddens: Tensor
    gates: Tensor
    cells: Tensor
    X: Tensor
    first_hiddens: Tensor
    first_cells: Tensor


def _join_directions(hiddens: Tensor) -> Tensor:
    """(dirs, rows, nH) -> (rows, dirs * nH)"""
    return torch.cat(hiddens.unbind(0), 1)


def _steps(sizes: list[int], reverse: bool, *packed: Tensor) -> list[tuple[Tensor, ...]]:
    """The tensors' rows for each time step."""
    steps = list(zip(*(tensor.split(sizes) for tensor in packed)))
    return steps[::-1] if reverse else steps


@at_full_precision
def lstm(
    params: Tensor, first_hiddens: Tensor, first_cells: Tensor, X: Tensor, sizes: list[int]
) -> tuple[Tensor, State]:
    """(rows, nI), with initial states (depth, dirs, nH) -> (rows, dirs * nH)"""
    depth, dirs, nH = first_cells.shape
    hiddens, gates, cells = (X.new_empty(depth, dirs, len(X), n) for n in (nH, 4 * nH, nH))
    weights = iter(unpack(params.contiguous(), depth, dirs, nH, X.shape[1]))
    Y = X
    for layer in range(depth):
        for direction in range(dirs):
            at = layer, direction
            Wx, bx, Wh, bh = next(weights)
            gates[at] = fast_affine(Y, Wx, bx + bh)
            steps = _steps(sizes, direction == 1, gates[at], cells[at], hiddens[at])
            _recur_(steps, Wh, first_hiddens[at], first_cells[at])
        Y = _join_directions(hiddens[layer])
    return Y, State(hiddens, gates, cells, X, first_hiddens, first_cells)


def _resize(state: Tensor, size: int, filler: Tensor) -> Tensor:
    """Drop the sequences that have ended, or bring in those that start here."""
    missing = size - state.shape[0]
    if missing == 0:
        return state
    return state[:size] if missing < 0 else torch.cat((state, filler.expand(missing, -1)))


def _recur_(
    steps: list[tuple[Tensor, ...]], Wh: Tensor, first_hidden: Tensor, first_cell: Tensor
) -> None:
    """Fill each step's (gates, cell, hidden). The gates arrive holding the input's share."""
    nH, Wh = Wh.shape[1], Wh.T.contiguous()
    last_hidden = last_cell = Wh.new_empty(0, nH)
    for gates, cell, hidden in steps:
        size = gates.shape[0]
        gates.addmm_(_resize(last_hidden, size, first_hidden), Wh)
        gates[:, : 3 * nH].sigmoid_()
        forget, admit, emit, candidate = gates.chunk(4, 1)
        torch.mul(forget, _resize(last_cell, size, first_cell), out=cell)
        last_cell = cell.addcmul_(admit, candidate.tanh_())
        last_hidden = torch.tanh(cell, out=hidden).mul_(emit)


@at_full_precision
def backprop_lstm(
    dY: Tensor, params: Tensor, state: State, sizes: list[int]
) -> tuple[Tensor, Tensor]:
    """The gradients of X and of the flat parameters."""
    depth, dirs, nH = state.first_cells.shape
    d_params = params.new_empty(params.shape)
    layout = depth, dirs, nH, state.X.shape[1]
    pairs = list(zip(unpack(params.contiguous(), *layout), unpack(d_params, *layout)))
    for layer in reversed(range(depth)):
        X = _join_directions(state.hiddens[layer - 1]) if layer else state.X
        dX = X.new_zeros(X.shape)
        for direction, d_hiddens in enumerate(dY.chunk(dirs, 1)):
            at, reverse = (layer, direction), direction == 1
            weights, gradients = pairs[layer * dirs + direction]
            earlier_hiddens = _earlier(state.hiddens[at], state.first_hiddens[at], sizes, reverse)
            earlier_cells = _earlier(state.cells[at], state.first_cells[at], sizes, reverse)
            d_gates, *factors = _local_derivatives(state.gates[at], state.cells[at], earlier_cells)
            _backprop_recur_(_steps(sizes, not reverse, d_gates, *factors, d_hiddens), weights.Wh)
            torch.mm(d_gates.T, X, out=gradients.Wx)
            torch.mm(d_gates.T, earlier_hiddens, out=gradients.Wh)
            gradients.bh.copy_(gradients.bx.copy_(d_gates.sum(0)))
            dX.addmm_(d_gates, weights.Wx)
        dY = dX
    return dY, d_params


def _earlier(states: Tensor, first: Tensor, sizes: list[int], reverse: bool) -> Tensor:
    """(rows, nH): the state that each row's step started from."""
    steps, nothing = states.split(sizes), states[:0]
    before = (*steps[1:], nothing) if reverse else (nothing, *steps[:-1])
    return torch.cat([_resize(state, size, first) for state, size in zip(before, sizes)])


def _local_derivatives(
    gates: Tensor, cells: Tensor, earlier_cells: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For all steps at once: the derivative that each gate's input passes through on its way to
    the cell or hidden state, that of hidden by cell, and that of cell by earlier cell."""
    forget, admit, emit, candidate = gates.chunk(4, 1)
    squashed = cells.tanh()
    through_gates = (
        dsigmoid(forget).mul_(earlier_cells),
        dsigmoid(admit).mul_(candidate),
        dsigmoid(emit).mul_(squashed),
        dtanh(candidate).mul_(admit),
    )
    return torch.cat(through_gates, 1), dtanh(squashed).mul_(emit), forget


def _backprop_recur_(steps: list[tuple[Tensor, ...]], Wh: Tensor) -> None:
    """Scale each step's local derivatives into the gates' gradient, last step first."""
    zero = Wh.new_zeros(Wh.shape[1])
    d_hidden = d_cell = Wh.new_empty(0, Wh.shape[1])
    for d_gates, hidden_by_cell, cell_by_earlier, d_output in steps:
        size = d_gates.shape[0]
        d_hidden = d_output + _resize(d_hidden, size, zero)
        d_cell = _resize(d_cell, size, zero)
        d_cell = _backprop_step_(d_hidden, d_cell, d_gates, hidden_by_cell, cell_by_earlier)
        d_hidden = d_gates @ Wh


def _backprop_step_(
    d_hidden: Tensor,
    d_cell: Tensor,
    d_gates: Tensor,
    hidden_by_cell: Tensor,
    cell_by_earlier: Tensor,
) -> Tensor:
    """Scale `d_gates` in place, and give the earlier cell's gradient."""
    d_cell = torch.addcmul(d_cell, d_hidden, hidden_by_cell)
    d_gates.mul_(torch.cat((d_cell, d_cell, d_hidden, d_cell), 1))
    return d_cell.mul_(cell_by_earlier)


def backprop_step(
    d_hidden: Tensor, d_cell: Tensor, gates: Tensor, cell: Tensor, earlier_cell: Tensor
) -> tuple[Tensor, Tensor]:
    """One step's gradients: of the gates' inputs, (rows, 4 * nH), and of the earlier cell."""
    d_gates, *factors = _local_derivatives(gates, cell, earlier_cell)
    return d_gates, _backprop_step_(d_hidden, d_cell, d_gates, *factors)
