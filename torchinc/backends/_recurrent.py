"""The LSTM ops."""

import math

from .._arrays.bridge import Array
from ..kernels import packed_lstm
from ..kernels.lstm import weight_shapes
from ..types import Floats1d, Floats2d
from . import _checks
from ._base import BaseOps


def _step_sizes(size_at_t: Array, rows: int) -> list[int]:
    sizes = _checks.host_lengths(size_at_t)
    _checks.rows_covered(sizes, rows, exactly=True, error=ValueError)
    if (sizes[1:] > sizes[:-1]).any():
        raise ValueError(f"size_at_t must never rise, as sequences are longest first: {sizes}")
    return sizes.tolist() or [0]


class RecurrentOps(BaseOps):
    def lstm_forward_training(
        self, params: Array, H0: Array, C0: Array, X: Array, size_at_t: Array
    ) -> tuple[Floats2d, tuple[Array, ...]]:
        """Run an LSTM over (rows, nI), packed step by step. Gives (rows, dirs * nH), and a state
        for `backprop_lstm`.

        H0 and C0 are (depth, dirs, nH). As in thinc, H0 is the initial *cell* state and C0 the
        initial hidden one.
        """
        _checks.rank("X", X, 2)
        _checks.rank("H0", H0, 3)
        _checks.same_shape(H0, C0)
        depth, dirs, nH = H0.shape
        needed = sum(map(math.prod, weight_shapes(depth, dirs, nH, X.shape[1])))
        if params.shape != (needed,):
            raise ValueError(
                f"An LSTM over input of width {X.shape[1]} needs {needed} weights, but these have "
                f"shape {tuple(params.shape)}. Is the input as wide as the layer's nI?"
            )
        (weights,) = self._boundary.floats(params)
        hiddens, cells, inputs = (
            self._boundary.tensor(array).to(weights.dtype) for array in (C0, H0, X)
        )
        Y, state = packed_lstm.lstm(weights, hiddens, cells, inputs, _step_sizes(size_at_t, len(X)))
        return self._boundary.array(Y), tuple(map(self._boundary.array, state))

    def lstm_forward_inference(
        self, params: Array, H0: Array, C0: Array, X: Array, size_at_t: Array
    ) -> Floats2d:
        return self.lstm_forward_training(params, H0, C0, X, size_at_t)[0]

    def backprop_lstm(
        self, dY: Array, lengths: Array, params: Array, fwd_state: tuple[Array, ...]
    ) -> tuple[Floats2d, Floats1d]:
        """The gradients of X and of the parameters. `lengths` is the forward pass's `size_at_t`."""
        state = packed_lstm.State(*map(self._boundary.tensor, fwd_state))
        _, dirs, rows, nH = state.hiddens.shape
        _checks.shape("dY", dY, (rows, dirs * nH))
        d_output, weights = (
            self._boundary.tensor(array).to(state.X.dtype) for array in (dY, params)
        )
        dX, d_params = packed_lstm.backprop_lstm(
            d_output, weights, state, _step_sizes(lengths, rows)
        )
        return self._boundary.array(dX), self._boundary.array(d_params)
