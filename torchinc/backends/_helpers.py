"""The free functions of thinc's backend modules, each on the backend of its argument."""

from typing import Any

import numpy
import torch

from .._bridge import Array, as_tensor, get_array_module
from ..kernels import activations, lstm, updates
from . import _checks
from ._activations import ActivationOps
from ._recurrent import RecurrentOps
from ._training import TrainingOps


class _Beside(ActivationOps, RecurrentOps, TrainingOps):
    """Ops that compute where an array is. `get_array_ops` can't serve, as the modules that export
    these functions are those that define the backends."""

    def __init__(self, array: Array) -> None:
        self.xp, self._home = get_array_module(array), as_tensor(array).device

    @property
    def _device(self) -> torch.device:
        return self._home

    def _array(self, tensor: torch.Tensor) -> Array:
        return self.xp.asarray(tensor)


def sigmoid(X: Array, out: Array | None = None) -> Array:
    ops = _Beside(X)
    return ops._overwrite(out, ops.sigmoid(X))


def dsigmoid(Y: Array) -> Array:
    return _Beside(Y).dsigmoid(Y)


def dtanh(Y: Array) -> Array:
    return _Beside(Y).dtanh(Y)


def gaussian_cdf(ops: Any, X: Array) -> Array:
    return ops._compute(activations.gaussian_cdf, X)


def gaussian_pdf(ops: Any, X: Array) -> Array:
    return ops._compute(activations.gaussian_pdf, X)


def lstm_forward_training(
    params: Array, c_init: Array, h_init: Array, X: Array, lengths: Array
) -> tuple[Array, tuple[Array, ...]]:
    return _Beside(X).lstm_forward_training(params, c_init, h_init, X, lengths)


def backprop_lstm(dY: Array, lengths: Array, params: Array, fwd_state: Any) -> tuple[Array, Array]:
    return _Beside(dY).backprop_lstm(dY, lengths, params, fwd_state)


def backprop_lstm_gates(
    dYt3: Array, dCt3: Array, Gt3: Array, Ct3: Array, Ct2: Array
) -> tuple[Array, Array]:
    """One step: from the gradients of its hidden and cell states, and its gates, its cell and the
    cell before, to the gradients of the gates' inputs and of the cell before."""
    return _Beside(dYt3)._apply(lstm.backprop_step, dYt3, dCt3, Gt3, Ct3, Ct2)


def check_seq2col_lengths(ops: Any, lengths: Array | None, B: int) -> Array:
    """The lengths, which have to cover B rows. None stands for one sequence."""
    if lengths is None:
        return ops.asarray1i([B])
    _checks.rows_covered(_checks.host_lengths(lengths), B, exactly=True, error=ValueError)
    return lengths


def cpu_clip_gradient(gradient: Array, threshold: float) -> None:
    _Beside(gradient).clip_gradient(gradient, threshold)


def add_gradient_noise(gradient: Array, noise_level: float, timestep: float) -> None:
    """Add normal noise in place, with a deviation that falls as `(1 + timestep) ** -0.55`."""
    deviation = noise_level * (1 + timestep) ** -0.55
    if deviation >= 1e-6:
        ops = _Beside(gradient)
        with ops._editing(gradient) as (target,):
            noise = ops._tensor(numpy.random.normal(size=gradient.shape)).to(target.dtype)
            updates.add_scaled_([target], [noise], deviation)
