"""The free functions of thinc's backend modules, each on the backend of its argument."""

from typing import Any

import numpy

from .._arrays.bridge import Array, as_tensor, get_array_module
from .._arrays.jax_arrays import is_jax_array
from ..kernels import activations, packed_lstm, updates
from . import _checks
from ._activations import ActivationOps
from ._boundary import JAX, Boundary
from ._recurrent import RecurrentOps
from ._training import TrainingOps


class _OpsForArray(ActivationOps, RecurrentOps, TrainingOps):
    """Ops that compute where an array is. `ops_of` can't serve, as the modules that export
    these functions are those that define the backends."""

    def __init__(self, array: Array) -> None:
        self.xp = get_array_module(array)
        self._own_boundary = (
            JAX if is_jax_array(array) else Boundary(as_tensor(array).device, self.xp.asarray)
        )

    @property
    def _boundary(self) -> Boundary:
        return self._own_boundary


def sigmoid(X: Array, out: Array | None = None) -> Array:
    ops = _OpsForArray(X)
    return ops._boundary.overwrite(out, ops.sigmoid(X))


def dsigmoid(Y: Array) -> Array:
    return _OpsForArray(Y).dsigmoid(Y)


def dtanh(Y: Array) -> Array:
    return _OpsForArray(Y).dtanh(Y)


def gaussian_cdf(ops: Any, X: Array) -> Array:
    return ops._boundary.compute(activations.gaussian_cdf, X)


def gaussian_pdf(ops: Any, X: Array) -> Array:
    return ops._boundary.compute(activations.gaussian_pdf, X)


def lstm_forward_training(
    params: Array, c_init: Array, h_init: Array, X: Array, lengths: Array
) -> tuple[Array, tuple[Array, ...]]:
    return _OpsForArray(X).lstm_forward_training(params, c_init, h_init, X, lengths)


def backprop_lstm(dY: Array, lengths: Array, params: Array, fwd_state: Any) -> tuple[Array, Array]:
    return _OpsForArray(dY).backprop_lstm(dY, lengths, params, fwd_state)


def backprop_lstm_gates(
    dYt3: Array, dCt3: Array, Gt3: Array, Ct3: Array, Ct2: Array
) -> tuple[Array, Array]:
    """One step: from the gradients of its hidden and cell states, and its gates, its cell and the
    cell before, to the gradients of the gates' inputs and of the cell before."""
    return _OpsForArray(dYt3)._boundary.call(packed_lstm.backprop_step, dYt3, dCt3, Gt3, Ct3, Ct2)


def check_seq2col_lengths(ops: Any, lengths: Array | None, B: int) -> Array:
    """The lengths, which have to cover B rows. None stands for one sequence."""
    if lengths is None:
        return ops.asarray1i([B])
    _checks.rows_covered(_checks.host_lengths(lengths), B, exactly=True, error=ValueError)
    return lengths


def cpu_clip_gradient(gradient: Array, threshold: float) -> None:
    ops = _OpsForArray(gradient)
    with ops._boundary.editing(gradient) as (target,):
        ops.clip_gradient(target, threshold)


def add_gradient_noise(gradient: Array, noise_level: float, timestep: float) -> None:
    """Add normal noise in place, with a deviation that falls as `(1 + timestep) ** -0.55`."""
    deviation = noise_level * (1 + timestep) ** -0.55
    if deviation >= 1e-6:
        ops = _OpsForArray(gradient)
        with ops._boundary.editing(gradient) as (target,):
            noise = ops._boundary.tensor(numpy.random.normal(size=gradient.shape)).to(target.dtype)
            updates.add_scaled_([target], [noise], deviation)
