"""Ops used only in training: dropout, and the steps of an optimizer."""

import numpy

from .._arrays.bridge import Array
from .._arrays.jax_arrays import is_jax_array
from ..kernels import dropout, losses, updates
from ..types import Shape
from . import _checks
from ._creation import CreationOps

_NEARLY_ZERO = 1e-25


class TrainingOps(CreationOps):
    def get_dropout_mask(self, shape: Shape, drop: float | None) -> Array:
        """Zeros with probability `drop`, and 1 / (1 - drop) elsewhere."""
        if drop is None or drop <= 0:
            return self.xp.ones(shape, dtype="float32")
        if drop >= 1:
            return self.alloc(shape)
        # Drawing the seed from numpy's stream lets `numpy.random.seed` alone repeat a run.
        seed = int(numpy.random.random() * 2**53)
        return self._boundary.array(
            dropout.dropout_mask(shape, float(drop), seed, self._boundary.device)
        )

    def adam(
        self,
        weights: Array,
        gradient: Array,
        mom1: Array,
        mom2: Array,
        beta1: float,
        beta2: float,
        eps: float,
        learn_rate: float,
        mod_rate: float = 1.0,
    ) -> tuple[Array, Array, Array, Array]:
        """One step in place, which clears the gradient. `learn_rate` includes bias correction."""
        arrays = weights, gradient, mom1, mom2
        _checks.same_shape(*arrays)
        with (edit := self._boundary.replacing(*arrays)) as (W, dW, first, second):
            # `mod_rate` scales the root in the denominator. In thinc, only the base `Ops` uses it.
            scale = (mod_rate or _NEARLY_ZERO) if self._is_generic else 1
            settings = (beta1, beta2), eps / scale, learn_rate / scale
            updates.adam_([W], [dW], [first], [second], *settings)
            dW.zero_()
        return edit.kept

    def clip_gradient(self, gradient: Array, threshold: float) -> Array:
        """Scale the gradient down in place, so that its L2 norm is at most the threshold."""
        with (edit := self._boundary.replacing(gradient)) as (dW,):
            updates.clip_([dW], updates.norms(self._boundary.floats(dW)).tolist(), threshold)
        return edit.kept[0]

    def update_averages(
        self, ema: Array, weights: Array, t: int, max_decay: float = 0.9999
    ) -> Array | None:
        """Move the running average towards the weights, in place, at step t.

        For a JAX array it returns the new average.
        """
        current = _checks.broadcast_to("weights", self._boundary.tensor(weights), ema.shape)
        with (edit := self._boundary.replacing(ema)) as (average,):
            updates.update_averages_([average], [current], t, max_decay)
        return edit.kept[0] if is_jax_array(ema) else None

    def logloss(self, y_true: Array, y_pred: Array) -> Array:
        """The binary cross-entropy of each element."""
        return self._boundary.compute(losses.log_loss, y_true, y_pred)
