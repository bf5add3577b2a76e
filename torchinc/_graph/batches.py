"""Between the batches that layers hand each other and a graph's tensors."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import Array, is_array, to_numpy
from ..backends import Ops, _checks
from ..backends._boundary import boundary
from ..types import Ragged
from .ir import FLOATS, IDS, KEYS, LENGTHS, OBJECTS, Batch, Declined, Sequences, Value

OBJECT_TYPES: set[type] = set()  # Those whose lists a graph can take, such as spaCy's Doc.
_TORCH_DTYPES = {torch.float32: FLOATS, torch.int64: IDS}


class Kind(NamedTuple):
    """All that a graph depends on in its input.

    form: "array", "objects", "tuple", or a form of `Sequences`.
    shape: that of a row.
    """

    form: str
    dtype: str = OBJECTS
    shape: tuple[int, ...] = ()
    items: tuple["Kind", ...] = ()


_OBJECTS = Kind("objects")


def kind_of(X: Any) -> Kind | None:
    """None for input that no graph takes."""
    if type(X) is list:
        if not X:
            return None
        if OBJECT_TYPES.issuperset(map(type, X)):
            return _OBJECTS
        if not all(map(is_array, X)) or len({(x.dtype, x.ndim, x.shape[1:]) for x in X}) > 1:
            return None
        return _kind_of_rows("list", X[0])
    if is_array(X):
        is_3d = X.ndim == 3 and X.shape[0] and X.shape[1]
        return _kind_of_rows("3d", X[0]) if is_3d else _kind_of_rows("array", X)
    if type(X) is tuple:
        items: Any = tuple(map(kind_of, X))
        return Kind("tuple", items=items) if items and all(items) else None
    return _kind_of_rows("ragged", X.dataXd) if isinstance(X, Ragged) else None


def _kind_of_rows(form: str, array: Array) -> Kind | None:
    dtype, shape = array.dtype, tuple(array.shape[1:])
    if isinstance(dtype, torch.dtype):
        name = _TORCH_DTYPES.get(dtype)
    else:
        name = FLOATS if dtype.char == "f" else {"i": IDS, "u": KEYS}.get(dtype.kind)
    return Kind(form, name, shape) if name and array.ndim in (1, 2) and 0 not in shape else None


def placeholder(kind: Kind) -> Batch:
    """New values for input of this kind."""
    if kind.form == "tuple":
        return tuple(map(placeholder, kind.items))
    if kind.form == "objects":
        return Value(OBJECTS, object())
    data = Value(kind.dtype, object(), kind.shape)
    return data if kind.form == "array" else Sequences(kind.form, data, Value(LENGTHS, object()))


def is_output(batch: Batch) -> bool:
    """Whether a graph can end with this, and give just what the layers would."""
    if type(batch) is tuple:
        return all(map(is_output, batch))
    if isinstance(batch, Sequences):
        return batch.form != "padded" and is_output(batch.data)
    return isinstance(batch, Value) and batch.dtype == FLOATS


def host_lengths(sizes: list[int]) -> Tensor:
    return torch.from_numpy(numpy.array(sizes, dtype=numpy.int64))


def unpack(ops: Ops, batch: Batch, X: Any, as_lengths: Callable = host_lengths) -> list[Any]:
    """Copies of the input's tensors, in the order of `values_in(batch)`."""
    if type(batch) is tuple:
        return [each for pair in zip(batch, X) for each in unpack(ops, *pair, as_lengths)]
    if isinstance(batch, Value):
        return [X if batch.dtype == OBJECTS else _rows(ops, batch, X)]
    if batch.form == "list":
        return [_rows(ops, batch.data, ops.flatten(X), is_copy=True), as_lengths([*map(len, X)])]
    if batch.form == "3d":
        rows = _rows(ops, batch.data, X.reshape(-1, X.shape[2]))
        return [rows, as_lengths([X.shape[1]] * len(X))]
    lengths = to_numpy(X.lengths)
    sizes = lengths.tolist()
    is_valid = lengths.ndim == 1 and lengths.dtype.kind in "iu" and min(sizes, default=0) >= 0
    if not is_valid or sum(sizes) != len(X.data):
        raise Declined
    return [_rows(ops, batch.data, X.dataXd), as_lengths(sizes)]


def _rows(ops: Ops, value: Value, array: Array, is_copy: bool = False) -> Tensor:
    if not len(array):
        raise Declined
    rows = boundary(ops).tensor(array) if value.dtype == FLOATS else boundary(ops).ints(array)
    # Many layers copy their input, and so callers may reuse it before the backward pass.
    return rows if is_copy else rows.clone()


def _given_lengths(batch: Batch, X: Any) -> dict[Value, Array]:
    """The lengths of each Ragged in the input, which the output shares."""
    if type(batch) is tuple:
        return {k: v for pair in zip(batch, X) for k, v in _given_lengths(*pair).items()}
    is_ragged = isinstance(batch, Sequences) and batch.form == "ragged"
    return {batch.lengths: X.lengths} if is_ragged else {}


def pack(ops: Ops, batch: Batch, values: Iterator[Any], input: Batch, X: Any) -> Any:
    """The output for X, from its rows and listed lengths in the order of `values_in(batch)`."""
    if type(batch) is tuple:
        return tuple([pack(ops, item, values, input, X) for item in batch])
    data = boundary(ops).array(next(values).contiguous())
    if type(batch) is Value:
        return data
    form, _, lengths, gap = batch
    sizes = next(values)
    if form != "ragged":
        return _cut(ops, form, data, sizes, gap)
    given = _given_lengths(input, X)
    return Ragged(data, given[lengths] if lengths in given else ops.asarray1i(sizes))


def _cut(ops: Ops, form: str, data: Array, sizes: list[int], gap: int = 0) -> Any:
    if form == "3d":
        return data.reshape(len(sizes), -1, data.shape[1])
    if len(sizes) == 1 and not gap:
        return [data]
    take, parts, end = boundary(ops).take, [], 0
    for size in sizes:
        end += size and size + gap
        parts.append(take(data, slice(end - size, end)))
    return parts


def unpack_gradient(ops: Ops, batch: Batch, dY: Any, outputs: Iterator[Any]) -> list[Tensor | None]:
    """`unpack` for the output's gradient. Raises ValueError unless it has the output's shapes."""
    if type(batch) is tuple:
        if not isinstance(dY, list | tuple) or len(dY) != len(batch):
            raise ValueError(f"'dY' should be a tuple of {len(batch)} gradients.")
        return [each for pair in zip(batch, dY) for each in unpack_gradient(ops, *pair, outputs)]
    form, shape = batch.form if isinstance(batch, Sequences) else "array", next(outputs).shape
    if isinstance(dY, Ragged):
        dY = dY.dataXd
    elif form == "list" and isinstance(dY, list | tuple) and all(map(is_array, dY)):
        dY = ops.flatten(dY)
    if not is_array(dY):
        raise ValueError(f"'dY' should have the form of the output, got {type(dY).__name__}.")
    gradient = boundary(ops).tensor(dY)
    if form == "3d" and gradient.ndim == 3:
        gradient = gradient.flatten(0, 1)
    _checks.shape("dY", gradient, shape)
    if form == "array":
        return [gradient]
    next(outputs)
    return [gradient, None]


def pack_gradient(ops: Ops, batch: Batch, X: Any, gradients: Iterator[Tensor | None]) -> Any:
    """The input's gradient. That of ids is zeros, and that of Docs is an empty list."""
    if type(batch) is tuple:
        return tuple([pack_gradient(ops, *pair, gradients) for pair in zip(batch, X)])
    gradient = next(gradients)
    if isinstance(batch, Value):
        return [] if batch.dtype == OBJECTS else _gradient(ops, gradient, len(X), batch, X)
    next(gradients)
    if batch.form == "ragged":
        return Ragged(_gradient(ops, gradient, len(X.data), batch.data, X.data), X.lengths)
    sizes = [len(x) for x in X] if batch.form == "list" else [X.shape[1]] * len(X)
    return _cut(ops, batch.form, _gradient(ops, gradient, sum(sizes), batch.data, X[0]), sizes)


def _gradient(ops: Ops, found: Tensor | None, rows: int, value: Value, like: Array) -> Array:
    if found is not None:
        return boundary(ops).array(found.contiguous())
    is_id_vector = value.dtype != FLOATS and not value.shape
    dtype: Any = "int32" if is_id_vector else ops.asarray(boundary(ops).take(like, slice(0))).dtype
    return ops.alloc((rows, *value.shape), dtype=dtype)
