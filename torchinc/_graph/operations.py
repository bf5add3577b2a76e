"""The operations that the passes know, and what several operations share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import Array
from ..backends import _checks
from ..backends._boundary import boundary
from ..kernels import hashing, linear, packing, tables, windows
from ..kernels.devices import constant, sent
from ..kernels.elementwise import sum_rows
from .ir import Batch, Declined, Operation, Recorded, Value
from .trace import Tracer


class KernelOps:
    """What an operation's `record` gets for `Ops` in a graph: kernels under the methods' names.

    It is also its own boundary, with nothing to convert: all are float32 tensors on one device.
    """

    def __init__(self, **kernels: Callable[..., Any]) -> None:
        vars(self).update(kernels)

    @property
    def _boundary(self) -> "KernelOps":
        return self

    def array(self, tensor: Tensor, below: int | None = None) -> Tensor:
        return tensor

    def call(self, kernel: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
        return kernel(*tensors, **options)

    tensor, compute = array, call

    def checked_ids(self, ids: Tensor, low: int, size: int, of: str) -> tuple[Tensor, bool]:
        try:
            return ids, _checks.id_range(ids, low, size, of) < 0
        except IndexError:
            raise Declined from None


def result_of(record: Callable[..., Recorded]) -> Callable[..., Any]:
    """An operation's fast version, from a `record` whose forward pass calls no method of `Ops`."""
    ops = KernelOps()
    return lambda *inputs, **options: record(ops, *inputs, **options)[0]


def size_from(count: Tensor) -> Any:
    """A size that depends on the lengths' values, such that torch's exporters can follow it."""
    if torch.jit.is_tracing():
        return count
    size = count.item()
    torch._check(size >= 1)
    return size


def on_device(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a `kernel(X, lengths)`. A graph keeps lengths on the host."""
    return lambda X, lengths, **options: kernel(X, lengths=sent(lengths, X.device), **options)


def gemm(X: Tensor, Y: Tensor, trans1: bool = False, trans2: bool = False) -> Tensor:
    """The kernel for `Ops.gemm`."""
    return linear.gemm(X.T if trans1 else X, Y.T if trans2 else Y)


def _record_affine(ops: Any, X: Array, W: Array, b: Array) -> Recorded:
    if getattr(X, "shape", None) == (0, 0):  # An empty batch may not know its width.
        X = X.reshape(0, W.shape[1])
    Y = ops.affine(X, W, b)
    shape = Y.shape

    def backprop(dY: Array) -> tuple[Array, ...]:
        _checks.shape("dY", dY, shape)
        return ops.gemm(dY, W), ops.gemm(dY, X, trans1=True), boundary(ops).call(sum_rows, dY)

    return Y, backprop


def _trace_affine(g: Tracer, X: Batch, W: Value, b: Value) -> Value:
    g.require(b.shape == W.shape[:1], "its bias doesn't fit its weights")
    return g.add_rows(AFFINE, g.floats(X, W.width), W, b, width=b.width)


AFFINE = Operation(
    "affine",
    linear.affine,
    _record_affine,
    {"affine": linear.fast_affine, "gemm": gemm},
    fast=linear.fast_affine,
    trace=_trace_affine,
    is_rowwise=True,
)


def _record_window(ops: Any, X: Array, *lengths: Array, window: int) -> Recorded:
    """With lengths, no window reaches beyond its row's sequence."""
    within = {"lengths": lengths[0]} if lengths else {}
    Y = ops.seq2col(X, window, **within)
    return Y, lambda dY: (ops.backprop_seq2col(dY, window, **within),)


def _trace_window(g: Tracer, X: Batch, *lengths: Value, window: int) -> Value:
    operation, width = _WINDOW_WITHIN if lengths else WINDOW, g.floats(X).width * (2 * window + 1)
    return g.add_rows(operation, X, *lengths, width=width, window=window)


def _within(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda X, window, lengths: kernel(X, window, sent(lengths, X.device))


_WINDOW_KERNELS = {"seq2col": windows.seq2col, "backprop_seq2col": windows.backprop_seq2col}
WINDOW = Operation(
    "window", windows.seq2col, _record_window, _WINDOW_KERNELS, trace=_trace_window, is_rowwise=True
)
_WINDOW_WITHIN = Operation(
    "window_within_sequences",
    on_device(windows.seq2col),
    _record_window,
    {name: _within(kernel) for name, kernel in _WINDOW_KERNELS.items()},
)


def _record_convolution(_: Any, X: Tensor, W: Tensor, b: Tensor, window: int) -> Recorded:
    return linear.fast_affine(X, W, b, window), lambda dY: linear.backprop_affine(dY, X, W, window)


# WINDOW and then AFFINE, without a copy of each row's neighbours.
CONVOLUTION = Operation(
    "convolution", linear.affine, _record_convolution, fast=linear.fast_affine, is_rowwise=True
)


def added_to(ops: Any, table: Array, ids: Array, values: Array) -> Array:
    """The table after `scatter_add`, which in a subclass written for thinc may return nothing."""
    result = ops.scatter_add(table, ids, values)
    return table if result is None else result


def _scatter_add(table: Tensor, ids: Tensor, values: Tensor) -> None:
    tables.scatter_add_(table, ids.long().contiguous(), values.contiguous())


TABLE_KERNELS = {"scatter_add": _scatter_add}


def table_gradient(ops: Any, shape: tuple[int, ...], columns: Sequence[Array], dY: Array) -> Array:
    """The gradient of a table of this shape, for the sum of its rows at each column of ids."""
    gradient = dY.new_zeros(shape) if type(ops) is KernelOps else ops.alloc(shape)
    for ids in columns:
        gradient = added_to(ops, gradient, ids, dY)
    return gradient


def record_gather(ops: Any, table: Tensor, ids: Tensor) -> Recorded:
    shape = table.shape
    return tables.gather(table, ids), lambda dY: (table_gradient(ops, shape, [ids], dY),)


GATHER = Operation("gather", tables.gather, record_gather, TABLE_KERNELS, is_rowwise=True)


def _columns(X: Tensor, columns: int | tuple[int, ...]) -> Tensor:
    """One column as a vector, or several as a matrix."""
    return X[:, columns] if isinstance(columns, int) else X[:, list(columns)]


def _fast_columns(X: Tensor, columns: int | tuple[int, ...]) -> Tensor:
    if X.is_cpu or isinstance(columns, int):
        return _columns(X, columns)
    return X[:, constant(columns, X.device)]


def _record_columns(ops: Any, X: Tensor, columns: int | tuple[int, ...]) -> Recorded:
    rows, width = X.shape

    def backprop(dY: Tensor) -> tuple[Tensor]:
        ids = constant(columns, dY.device).view(-1)
        return (table_gradient(ops, (width, rows), [ids], dY.reshape(rows, -1).T).T,)

    return _fast_columns(X, columns), backprop


COLUMNS = Operation(
    "columns", _columns, _record_columns, TABLE_KERNELS, fast=_fast_columns, is_rowwise=True
)


def _hashed(find: Callable, keys: Tensor, Es: tuple[Tensor, ...], **options: Any) -> Tensor:
    matrix = keys if keys.ndim == 2 else keys.unsqueeze(1)
    return find(matrix, sizes=tuple([E.shape[0] for E in Es]), **options)


def _hash_embed(keys: Tensor, *Es: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """An output for each table, from its one of the options "columns" and "seeds"."""
    rows = _hashed(hashing.table_rows, keys, Es, **options)
    return tuple([tables.gather_add(E, ids) for E, ids in zip(Es, rows.unbind())])


def _fast_hash_embed(keys: Tensor, *Es: Tensor, **options: Any) -> list[Tensor]:
    return tables.fast_gather_add_each(Es, _hashed(hashing.fast_table_rows, keys, Es, **options))


def _record_hash_embed(ops: Any, keys: Tensor, *Es: Tensor, **options: Any) -> Recorded:
    rows = _hashed(hashing.fast_table_rows, keys, Es, **options)

    def backprop(*dYs: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *(
            None if dY is None else table_gradient(ops, E.shape, ids.unbind(1), dY.contiguous())
            for dY, ids, E in zip(dYs, rows.unbind(), Es)
        )

    return tables.fast_gather_add_each(Es, rows), backprop


def _hash_embed_on_arrays(ops: Any, ids: Array, E: Array, seed: int) -> Recorded:
    """For one table, through the methods that a subclass of `Ops` may have replaced."""
    keys, crossing, shape = ops.as_contig(ids, dtype="uint64"), boundary(ops), E.shape
    words = ops.hash(keys if len(keys) else keys.reshape(0), seed)
    rows = hashing.to_rows(crossing.ints(words), shape[0])

    def backprop(dY: Array) -> tuple[Array, Array]:
        columns = [crossing.array(column, shape[0]) for column in rows.unbind(1)]
        return ops.alloc1i(len(rows)), table_gradient(ops, shape, columns, dY)

    return ops.gather_add(E, crossing.array(rows, shape[0])), backprop


def _trace_hash_embed(g: Tracer, ids: Batch, E: Value, seed: int) -> Value:
    keys, seeds = g.ids(ids, 1), (seed % 2**32,)
    return g.add_rows(HASH_EMBED, keys, E, width=E.width, columns=(0,), seeds=seeds)


HASH_EMBED = Operation(
    "hash_embed",
    _hash_embed,
    _record_hash_embed,
    TABLE_KERNELS,
    stands_for=("hash", "gather_add"),
    fast=_fast_hash_embed,
    on_arrays=_hash_embed_on_arrays,
    trace=_trace_hash_embed,
    is_rowwise=True,
    gives_tuple=True,
)


def _add_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    gaps = size_from((lengths > 0).sum() + 1)
    return packing.add_gaps(X, lengths.to(X.device), pad, X.shape[0] + pad * gaps)


def _drop_gaps(Y: Tensor, lengths: Tensor, pad: int) -> Tensor:
    rows = size_from(lengths.sum())
    return packing.drop_gaps(Y, lengths.to(Y.device), pad, rows)


def _record_moving(
    move: Callable, move_back: Callable, _: Any, X: Tensor, lengths: list[int], pad: int
) -> Recorded:
    return move(X, lengths, pad), lambda dY: (move_back(dY, lengths, pad),)


_ADD, _DROP = packing.fast_add_gaps, packing.fast_drop_gaps
ADD_GAPS = Operation("add_gaps", _add_gaps, partial(_record_moving, _ADD, _DROP), fast=_ADD)
DROP_GAPS = Operation("drop_gaps", _drop_gaps, partial(_record_moving, _DROP, _ADD), fast=_DROP)
