"""Ops that compute along sequences laid end to end: windows, pooling and softmax."""

from collections.abc import Callable
from typing import Any

import numpy
from torch import Tensor

from .._arrays.bridge import Array
from .._plumbing.warning import warn_caller
from ..kernels import segments, softmax, windows
from ..types import Floats2d, Ints1d, Ints2d
from . import _checks
from ._typed import TypedOps


class SequenceOps(TypedOps):
    """Data is (rows, width), and `lengths` is (seqs,). Pooling gives (seqs, width)."""

    def _exact_lengths(self, X: Array, lengths: Array | None) -> Tensor | None:
        """Lengths that must account for every row."""
        _checks.rank("X", X, 2)
        if lengths is None:
            return None
        checked = _checks.host_lengths(lengths)
        _checks.rows_covered(checked, len(X), exactly=True, error=ValueError)
        return self._boundary.tensor(checked)

    def seq2col(self, seq: Array, nW: int, *, lengths: Array | None = None) -> Floats2d:
        """Join each row with the nW rows on either side: -> (rows, (2 * nW + 1) * width)."""
        checked = self._exact_lengths(seq, lengths)
        if nW < 0:
            raise ValueError(f"The window size must be >= 0, got {nW}.")
        X = self._boundary.tensor(seq)
        is_plain = checked is None and X.is_cpu
        return self._boundary.array(
            windows.fast_seq2col(X, nW) if is_plain else windows.seq2col(X, nW, checked)
        )

    def backprop_seq2col(self, dY: Array, nW: int, *, lengths: Array | None = None) -> Floats2d:
        checked = self._exact_lengths(dY, lengths)
        if nW < 0 or dY.shape[1] % (2 * nW + 1):
            raise ValueError(f"Width {dY.shape[1]} is not that of a window of size {nW}.")
        return self._boundary.call(windows.backprop_seq2col, dY, window=nW, lengths=checked)

    def softmax_sequences(
        self, Xs: Array, lengths: Array, *, inplace: bool = False, axis: int = -1
    ) -> Floats2d:
        """Softmax down each sequence's columns, of scores clipped to ±20. `axis` is unused."""
        if Xs.ndim >= 3:
            raise NotImplementedError(f"Softmax currently only supports 2d. Got: {Xs.ndim}")
        checked = self._exact_lengths(Xs, lengths)
        Y = self._boundary.call(softmax.softmax_sequences, Xs, lengths=checked)
        return self._boundary.overwrite(Xs, Y) if inplace else Y

    def backprop_softmax_sequences(self, dY: Array, Y: Array, lengths: Array) -> Floats2d:
        gradient, outputs = _checks.broadcast(*self._boundary.promoted(dY, Y))
        checked = self._exact_lengths(outputs, lengths)
        return self._boundary.call(
            softmax.backprop_softmax_sequences, gradient, outputs, lengths=checked
        )

    def _pool(self, kernel: Callable[..., Any], X: Array, lengths: Array, allow_empty: bool) -> Any:
        _checks.rank("X", X, 2)
        checked = _checks.host_lengths(lengths, allow_empty=allow_empty)
        rows = _checks.rows_covered(checked, len(X))
        return self._boundary.call(kernel, X[:rows], lengths=self._boundary.tensor(checked))

    def _unpool(self, kernel: Callable[..., Any], dY: Array, checked: Array, **extra: Any) -> Array:
        _checks.rank("dY", dY, 2)
        if len(dY) != len(checked):
            problem = f"Got {len(dY)} rows of gradient for {len(checked)} sequences."
            if len(dY) < len(checked):
                raise ValueError(problem)
            warn_caller(f"{problem} The others are ignored.")
            dY = dY[: len(checked)]
        rows = sum(checked.tolist())
        return self._boundary.call(
            kernel, dY, lengths=self._boundary.tensor(checked), rows=rows, **extra
        )

    def reduce_sum(self, X: Array, lengths: Array) -> Floats2d:
        return self._pool(segments.reduce_sum, X, lengths, allow_empty=True)

    def backprop_reduce_sum(self, d_sums: Array, lengths: Array) -> Floats2d:
        return self._unpool(segments.backprop_reduce_sum, d_sums, _checks.host_lengths(lengths))

    def reduce_mean(self, X: Array, lengths: Array) -> Floats2d:
        """An empty sequence gives zeros."""
        return self._pool(segments.reduce_mean, X, lengths, allow_empty=True)

    def backprop_reduce_mean(self, d_means: Array, lengths: Array) -> Floats2d:
        return self._unpool(segments.backprop_reduce_mean, d_means, _checks.host_lengths(lengths))

    def reduce_max(self, X: Array, lengths: Array) -> tuple[Floats2d, Ints2d]:
        """The maxima, and their positions within each sequence."""
        return self._pool(segments.reduce_max, X, lengths, allow_empty=False)

    def backprop_reduce_max(self, d_maxes: Array, which: Array, lengths: Array) -> Floats2d:
        checked = _checks.host_lengths(lengths, allow_empty=False)
        _checks.same_shape(d_maxes, which)
        which = which[: len(checked)]
        _checks.shape("which", which, (len(checked), d_maxes.shape[-1]))
        positions = self._boundary.ints(which)
        if ((positions < 0) | (positions >= self._boundary.tensor(checked).unsqueeze(1))).any():
            raise IndexError("'which' holds a position that is out of bounds for its sequence")
        return self._unpool(segments.backprop_reduce_max, d_maxes, checked, which=positions)

    def _boundaries(self, X: Array, lengths: Array) -> Array:
        """(seqs + 1,): where each sequence starts, and where the last one ends."""
        checked = _checks.host_lengths(lengths, allow_empty=False)
        _checks.rows_covered(checked, len(X), exactly=len(checked) > 0)
        return numpy.append(0, checked).cumsum()

    def _spread(self, dY: Array, positions: Array, rows: int) -> Array:
        """Zeros, except for dY at the given rows."""
        _checks.shape("dY", dY, (len(positions), *dY.shape[1:]))
        dX = self.alloc((rows, *dY.shape[1:]), dtype=dY.dtype)
        dX[positions] = dY
        return dX

    def reduce_first(self, X: Array, lengths: Array) -> tuple[Floats2d, Ints1d]:
        """The first rows, and the sequences' boundaries, (seqs + 1,)."""
        bounds = self._boundaries(X, lengths)
        if not len(lengths):
            return self.alloc((0, *X.shape[1:])), self.asarray(lengths)
        return self.asarray(X)[bounds[:-1]], self.asarray1i(bounds)

    def backprop_reduce_first(self, d_firsts: Array, starts_ends: Array) -> Floats2d:
        bounds = _checks.host_lengths(starts_ends)
        if len(bounds) == 1:
            raise ValueError("starts_ends must not have size 1")
        return self._spread(self.asarray(d_firsts), bounds[:-1], bounds[-1] if len(bounds) else 0)

    def reduce_last(self, X: Array, lengths: Array) -> tuple[Floats2d, Ints1d]:
        """The last rows, and their positions."""
        lasts = self._boundaries(X, lengths)[1:] - 1
        if not len(lengths):
            return self.alloc((0, *X.shape[1:])), self.asarray(lengths)
        is_unsigned = getattr(getattr(lengths, "dtype", None), "kind", None) == "u"
        return self.asarray(X)[lasts], self.asarray(lasts, "uint64" if is_unsigned else None)

    def backprop_reduce_last(self, d_lasts: Array, lasts: Array) -> Floats2d:
        positions = _checks.host_lengths(lasts)
        rows = positions[-1] + 1 if len(positions) else 0
        return self._spread(self.asarray(d_lasts), positions, rows)
