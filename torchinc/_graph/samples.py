"""Learning the shapes of what users' code gives, which only calling it on samples can show."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays.host import CPU
from ..kernels.modes import ordinary_mode
from .ir import FLOATS, IDS, LENGTHS, OBJECTS, UNKNOWN, Batch, Sequences, Value, values_in
from .trace import Tracer

# Counts that tell a row for each input row from a row for each sequence, and both from a constant.
_LENGTHS = (3, 1, 3), (1, 4)
_EQUAL_LENGTHS = (4, 4, 4), (5, 5)


class Samples(NamedTuple):
    """What a function gave for two batches of different sizes."""

    results: tuple[Any, ...]
    lengths: tuple[tuple[int, ...], ...]
    is_random: bool

    def described(self, g: Tracer, X: Batch, tensors: Sequence[Tensor]) -> Value:
        """One of the outputs for X, from its tensor in each result."""
        first, shapes = tensors[0], {tuple(Y.shape[1:]) for Y in tensors}
        is_floats = first.dtype is torch.float32 or (g.is_for_export and first.is_floating_point())
        if len(shapes) > 1 or not first.ndim or not (is_floats or first.dtype is torch.int64):
            return Value(UNKNOWN, object())
        inputs, rows = values_in(X), [len(Y) for Y in tensors]
        alike = (v for v in inputs if rows == [_rows(v, inputs, n) for n in self.lengths])
        batch_dim = next((value.batch_dim for value in alike), object())
        return Value(FLOATS if is_floats else IDS, batch_dim, shapes.pop())


def sampled(
    g: Tracer, function: Callable, X: Batch, *weights: Value, device: torch.device = CPU
) -> Samples:
    """Call `function(*tensors)` for the values in X and the weights, and put back what it draws."""
    inputs = [*values_in(X), *weights]
    is_known = all(value.dtype not in (OBJECTS, UNKNOWN) for value in inputs)
    g.require(is_known, "its input is not arrays of a known width")
    both = _EQUAL_LENGTHS if _has_3d(X) else _LENGTHS
    generator, before = torch.Generator(CPU).manual_seed(0), torch.get_rng_state()

    def sample(value: Value, lengths: tuple[int, ...]) -> Tensor:
        if value.dtype == LENGTHS:
            return torch.tensor(lengths, device=CPU)
        rows = () if value.batch_dim is None else (_rows(value, inputs, lengths),)
        shape = (*rows, *value.shape)
        if value.dtype == FLOATS:  # Zeros would make inverses and weighted draws fail.
            return torch.rand(shape, generator=generator, dtype=torch.float32, device=CPU)
        return torch.zeros(shape, dtype=torch.int64, device=CPU)

    try:
        with ordinary_mode(), torch.no_grad():
            batches = ([sample(value, lengths).to(device) for value in inputs] for lengths in both)
            results = tuple([function(*tensors) for tensors in batches])
    except Exception as error:
        g.refuse(f"it fails on a sample of its input, with {type(error).__name__}: {error}")
    finally:
        if is_random := not torch.equal(before, torch.get_rng_state()):
            torch.set_rng_state(before)
    return Samples(results, both, is_random)


def _rows(value: Value, inputs: Sequence[Value], lengths: tuple[int, ...]) -> int:
    """Lengths, and whatever was pooled by them, have a row for each sequence."""
    is_pooled = any(v.dtype == LENGTHS and v.batch_dim == value.batch_dim for v in inputs)
    return len(lengths) if is_pooled else sum(lengths)


def _has_3d(X: Batch) -> bool:
    if type(X) is tuple:
        return any(map(_has_3d, X))
    return isinstance(X, Sequences) and X.form == "3d"
