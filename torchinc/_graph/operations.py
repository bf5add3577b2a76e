"""Operations that several layers share, or that the rewrites know."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..kernels import elementwise, hashing, linear, packing, tables, windows
from ..kernels.devices import constant
from ..kernels.tables import backprop_gather_add, fast_gather_add_each
from .ir import Operation

Recorded = tuple[Any, Callable[..., tuple]]


def size_from(count: Tensor) -> Any:
    """A size that depends on the lengths' values, in a form that torch's tracers follow."""
    if torch.jit.is_tracing():
        return count
    size = count.item()
    torch._check(size >= 1)
    return size


def activation(
    name: str, kernel: Callable[..., Tensor], gradient: Callable[..., Tensor], keep: str = "X"
) -> Operation:
    """A function of each row, whose gradient takes dY and its input "X", output "Y" or "XY"."""

    def record(X: Tensor, **options: Any) -> Recorded:
        Y = kernel(X, **options)
        kept = [X if each == "X" else Y for each in keep]
        return Y, lambda dY: (gradient(dY, *kept, **options),)

    return Operation(name, kernel, record, is_rowwise=True)


def _record_affine(X: Tensor, W: Tensor, b: Tensor, window: int) -> Recorded:
    Y = linear.fast_affine(X, W, b, window)
    return Y, lambda dY: linear.backprop_affine(dY, X, W, window)


AFFINE = Operation("affine", linear.affine, _record_affine, linear.fast_affine, is_rowwise=True)


def _record_window(X: Tensor, window: int) -> Recorded:
    return windows.seq2col(X, window), lambda dY: (windows.backprop_seq2col(dY, window),)


WINDOW = Operation("window", windows.seq2col, _record_window, is_rowwise=True)
ADD = Operation("add", elementwise.add, lambda X, Y: (X + Y, lambda dY: (dY, dY)), is_rowwise=True)


def _join(*Xs: Tensor) -> Tensor:
    return torch.cat(Xs, 1)


def _record_join(*Xs: Tensor) -> Recorded:
    widths = [X.shape[1] for X in Xs]
    return _join(*Xs), lambda dY: dY.split_with_sizes(widths, 1)


JOIN = Operation("join", _join, _record_join, is_rowwise=True)


def _columns(X: Tensor, columns: int | tuple[int, ...]) -> Tensor:
    """One column as a vector, or several as a matrix."""
    return X[:, columns] if isinstance(columns, int) else X[:, list(columns)]


def _eager_columns(X: Tensor, columns: int | tuple[int, ...]) -> Tensor:
    if X.is_cpu or isinstance(columns, int):
        return _columns(X, columns)
    return X[:, constant(columns, X.device)]


def _record_columns(X: Tensor, columns: int | tuple[int, ...]) -> Recorded:
    rows, width = X.shape

    def backprop(dY: Tensor) -> tuple[Tensor]:
        picked = constant(columns, dY.device).view(-1)
        return (dY.new_zeros(rows, width).index_add_(1, picked, dY.reshape(rows, -1)),)

    return _eager_columns(X, columns), backprop


COLUMNS = Operation("columns", _columns, _record_columns, _eager_columns, is_rowwise=True)


def record_gather(table: Tensor, ids: Tensor) -> Recorded:
    size = table.shape[0]
    return tables.gather(table, ids), lambda dY: (backprop_gather_add(dY, [ids], size),)


GATHER = Operation("gather", tables.gather, record_gather, is_rowwise=True)


def _hashed_rows(find: Callable, keys: Tensor, Es: tuple[Tensor, ...], **options: Any) -> Tensor:
    matrix = keys if keys.ndim == 2 else keys.unsqueeze(1)
    return find(matrix, sizes=tuple([E.shape[0] for E in Es]), **options)


def _hash_embed(keys: Tensor, *Es: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """An output for each table, from its one of the options "columns" and "seeds"."""
    rows = _hashed_rows(hashing.table_rows, keys, Es, **options)
    return tuple([tables.gather_add(E, picked) for E, picked in zip(Es, rows.unbind())])


def _eager_hash_embed(keys: Tensor, *Es: Tensor, **options: Any) -> tuple[Tensor, ...]:
    rows = _hashed_rows(hashing.fast_table_rows, keys, Es, **options)
    return tuple(fast_gather_add_each(Es, rows))


def _record_hash_embed(keys: Tensor, *Es: Tensor, **options: Any) -> Recorded:
    rows = _hashed_rows(hashing.fast_table_rows, keys, Es, **options)

    def backprop(*dYs: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *(
            None if dY is None else backprop_gather_add(dY, picked.unbind(1), E.shape[0])
            for dY, picked, E in zip(dYs, rows.unbind(), Es)
        )

    return tuple(fast_gather_add_each(Es, rows)), backprop


HASH_EMBED = Operation(
    "hash_embed", _hash_embed, _record_hash_embed, _eager_hash_embed, is_rowwise=True
)


def _add_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    gaps = size_from((lengths > 0).sum() + 1)
    return packing.add_gaps(X, lengths.to(X.device), pad, X.shape[0] + pad * gaps)


def _drop_gaps(Y: Tensor, lengths: Tensor, pad: int) -> Tensor:
    rows = size_from(lengths.sum())
    return packing.drop_gaps(Y, lengths.to(Y.device), pad, rows)


def _gap_operation(name: str, traced: Callable, move: Callable, move_back: Callable) -> Operation:
    def record(X: Tensor, lengths: Tensor, pad: int) -> Recorded:
        return move(X, lengths, pad), lambda dY: (move_back(dY, lengths, pad),)

    return Operation(name, traced, record, move)


ADD_GAPS = _gap_operation("add_gaps", _add_gaps, packing.fast_add_gaps, packing.fast_drop_gaps)
DROP_GAPS = _gap_operation("drop_gaps", _drop_gaps, packing.fast_drop_gaps, packing.fast_add_gaps)
