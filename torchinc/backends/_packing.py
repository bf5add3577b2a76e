"""Ops that rearrange sequences between lists, one flat array, and padded arrays."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy

from .._arrays.bridge import Array, to_numpy
from .._plumbing.warning import warn_caller
from ..types import DTypes, Ints1d, Padded, Shape
from ..types._batches import running_at_each_step
from . import _checks
from ._typed import TypedOps


class PackingOps(TypedOps):
    def _as_arrays(self, X: Sequence[Array]) -> list[Array]:
        """`asarray` of each. Host arrays that could be joined go to a GPU in one upload."""
        is_upload = self._boundary.device.type != "cpu" and all(type(x) is numpy.ndarray for x in X)
        if not (is_upload and len({(x.dtype, x.ndim, x.shape[1:]) for x in X}) == 1 and X[0].ndim):
            return [self.asarray(x) for x in X]
        joined = self.asarray(numpy.concatenate(X))
        return [joined[start:end] for start, end in pairwise(accumulate(map(len, X), initial=0))]

    def flatten(
        self, X: Sequence[Array], dtype: DTypes | None = None, pad: int = 0, ndim_if_empty: int = 2
    ) -> Array:
        """Join arrays along their first axis, with `pad` rows of zeros between and around them.

        Empty arrays get no padding.
        """
        if X is None or len(X) == 0:
            return self.alloc((0,) * ndim_if_empty, dtype=dtype or "float32")
        parts = self._as_arrays([x for x in X if 0 not in x.shape])
        if not parts:
            return self.alloc(X[0].shape, dtype=dtype or "float32")
        if pad >= 1:
            gap = self.alloc((int(pad), *parts[0].shape[1:]), dtype=parts[0].dtype)
            parts = [gap, *(piece for part in parts for piece in (part, gap))]
        return self.asarray(self.xp.concatenate(parts), dtype=dtype)

    def unflatten(self, X: Array, lengths: Array, pad: int = 0) -> list[Array]:
        """The inverse of `flatten`, as views."""
        sizes, gap = _checks.host_lengths(lengths).tolist(), max(int(pad), 0)
        padded_sizes = [size and size + gap for size in sizes]
        _checks.rows_covered(padded_sizes, len(X))
        X = self.asarray(X) if isinstance(X, list | tuple) else X
        return [X[end - size : end] for size, end in zip(sizes, accumulate(padded_sizes))]

    def insert_into(self, shape: Shape, Xs: Sequence[Array]) -> Array:
        """Zeros of the given shape, with one of the arrays at the start of each row."""
        table = self.alloc(shape, dtype=Xs[0].dtype)
        for row, X in enumerate(Xs):
            table[row, : len(X)] = X
        return table

    def pad(self, seqs: Sequence[Array], round_to: int = 1) -> Array:
        """Arrays of (length, ...) -> (seqs, steps, ...), with steps a multiple of `round_to`."""
        if round_to < 1:
            raise ValueError(f"Rounding for padding must at least be 1, was: {round_to}")
        if len(seqs) == 0:
            raise ValueError("Cannot pad empty sequence")
        seqs = self._as_arrays(seqs)
        kinds = {(seq.shape[1:], seq.dtype.name) for seq in seqs}
        if len(kinds) > 1:
            raise ValueError(
                f"Cannot pad sequences that differ in dtype or in any axis but the first: {kinds}"
            )
        longest = max(map(len, seqs))
        steps = longest + -longest % round_to
        return self.insert_into((len(seqs), steps, *seqs[0].shape[1:]), seqs)

    def unpad(self, padded: Array, lengths: Sequence[int] | Ints1d) -> list[Array]:
        """The inverse of `pad`, as views."""
        sizes = _checks.host_lengths(lengths).tolist()
        if len(sizes) > len(padded) or max(sizes, default=0) > padded.shape[1]:
            problem = f"Lengths {sizes} don't fit an array of shape {tuple(padded.shape)}."
            if len(sizes) > len(padded):
                raise IndexError(problem)
            warn_caller(f"{problem} The longer sequences are cut short.")
        return [row[:size] for row, size in zip(padded, sizes)]

    def list2padded(self, seqs: Sequence[Array]) -> Padded:
        """Sort by falling length, with ties in reverse order, and pad to (steps, seqs, width)."""
        if len(seqs) == 0:
            return Padded(self.alloc3f(0, 0, 0), *(self.alloc1i(0) for _ in range(3)))
        lengths = numpy.array([len(seq) for seq in seqs])
        order = lengths.argsort(kind="stable")[::-1]
        data = self.as_contig(self.pad([seqs[i] for i in order]).swapaxes(0, 1))
        layout = running_at_each_step(lengths, len(data)), lengths[order], order
        return Padded(data, *map(self.asarray1i, layout))

    def padded2list(self, padded: Padded) -> list[Array]:
        """The sequences, in the order that they had before `list2padded`."""
        seqs = self.unpad(self.as_contig(self.asarray(padded.data).swapaxes(0, 1)), padded.lengths)
        return [seqs[place] for place in to_numpy(padded.indices).argsort()]
