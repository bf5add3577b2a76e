"""Batches of sequences of different lengths."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy
from pydantic_core import core_schema

from .._arrays.bridge import Array, get_array_module, to_numpy
from .._startup.hook import stock_module
from ._arrays import Array2d, Array3d, ArrayXd, Ints1d

_Index = int | numpy.integer | slice | list[int] | numpy.ndarray


class _BatchType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        # Without the hook, spaCy's layers hand ours stock thinc's batches, which have the same
        # fields.
        if type.__instancecheck__(cls, instance):
            return True
        kind = type(instance)
        return kind.__name__ == cls.__name__ and kind is getattr(
            stock_module("thinc.types"), cls.__name__, None
        )


class _Batch(metaclass=_BatchType):
    lengths: Ints1d

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def __get_pydantic_core_schema__(cls, source_type: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)

    def _positions(self, index: Any) -> Array:
        """The sequences that an index picks, as a list would, in a host array."""
        if isinstance(index, tuple):
            raise IndexError(f"{type(self).__name__} arrays do not support 2d indexing.")
        if isinstance(index, slice):
            return numpy.arange(*index.indices(len(self)))
        if isinstance(index, int | numpy.integer):
            if not -len(self) <= operator.index(index) < len(self):
                raise IndexError(f"Index {index} is out of range for {len(self)} sequences.")
            return numpy.array([int(index) % len(self)])
        index = to_numpy(index)
        return numpy.atleast_1d(numpy.arange(len(self))[index if index.size else slice(0)])


def running_at_each_step(lengths: Array, steps: int) -> Array:
    """How many of the sequences, whose lengths are on the host, reach each time step."""
    ended = numpy.searchsorted(numpy.sort(lengths), numpy.arange(steps), side="right")
    return (len(lengths) - ended).astype("int32")


@dataclass
class Padded(_Batch):
    """Sequences padded to one length, longest first.

    data: (steps, seqs, ...).
    size_at_t: (steps,), how many sequences reach each step.
    lengths: (seqs,).
    indices: (seqs,), each sequence's place in the list that it came from.
    """

    data: Array3d
    size_at_t: Ints1d
    lengths: Ints1d
    indices: Ints1d

    def copy(self) -> "Padded":
        layout = self.size_at_t, self.lengths, self.indices
        return Padded(self.data.copy(), *(part.copy() for part in layout))

    def __getitem__(self, index: _Index) -> "Padded":
        """Some of the sequences, with their original `indices`. A slice gives views."""
        picked: Any = numpy.sort(self._positions(index))
        if isinstance(index, int | numpy.integer):
            picked = slice(picked[0], picked[0] + 1)
        elif isinstance(index, slice):
            picked = index
        lengths = self.lengths[picked]
        running = running_at_each_step(to_numpy(lengths), len(self.data))
        size_at_t = get_array_module(lengths).asarray(running)
        return Padded(self.data[:, picked], size_at_t, lengths, self.indices[picked])


@dataclass
class Ragged(_Batch):
    """Sequences laid end to end. It is indexed like a list of them, and always gives a Ragged.

    data: (rows, width), with any further axes folded into the width. `dataXd` unfolds them.
    lengths: (seqs,).
    """

    data: Array2d
    lengths: Ints1d
    data_shape: tuple[int, ...]
    starts_ends: Array | None = None

    def __init__(self, data: Array, lengths: Array) -> None:
        rows, *others = data.shape
        self.data = data.reshape((rows, math.prod(others)))
        self.lengths = lengths
        self.data_shape = (-1, *others)

    @property
    def dataXd(self) -> ArrayXd:
        return self._unfolded(self.data)

    def _unfolded(self, data: Array) -> Array:
        shape = (len(data), *self.data_shape[1:])
        if data.shape == (0, 0):  # As stock thinc pickles an empty batch.
            return data.reshape(shape)
        # Callers assign to `data`, and what they assign may have another width.
        return data.reshape(shape) if math.prod(shape[1:]) == math.prod(data.shape[1:]) else data

    def __getitem__(self, index: _Index) -> "Ragged":
        picked = self._positions(index)
        starts, ends = self._get_starts()[picked], self._get_ends()[picked]
        rows: Any
        is_basic = isinstance(index, int | numpy.integer | slice)
        if is_basic and len(picked) and (starts[1:] == ends[:-1]).all():
            rows = slice(starts[0], ends[-1])  # A view, as numpy would give.
        else:
            sizes = ends - starts
            rows = numpy.repeat(ends - sizes.cumsum(), sizes) + numpy.arange(sizes.sum())
        # As in thinc, one sequence on its own has two axes, whatever the whole batch has.
        is_one = isinstance(index, int | numpy.integer)
        data = self.data[rows] if is_one else self._unfolded(self.data[rows])
        return Ragged(data, self.lengths[picked])

    def _get_starts_ends(self) -> Array:
        if self.starts_ends is None:
            self.starts_ends = numpy.append([0], to_numpy(self.lengths)).cumsum(dtype="int32")
        return self.starts_ends

    def _get_starts(self) -> Array:
        return self._get_starts_ends()[:-1]

    def _get_ends(self) -> Array:
        return self._get_starts_ends()[1:]
