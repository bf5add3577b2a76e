"""Reading and updating rows of a table, and finding repeated rows."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .cores import on_one_core
from .devices import constant
from .tuning import CACHED_VALUES, SENTENCE_ROWS


def gather_add(table: Tensor, ids: Tensor) -> Tensor:
    """(nV, nO), (rows, k) -> (rows, nO): the sum of the k table rows that each row names."""
    return gather(table, ids).sum(1)


def wrap_ids(ids: Tensor, table_size: int) -> Tensor:
    """Count negative ids from the end, as indexing does."""
    return torch.where(ids < 0, ids + table_size, ids)


def skip_negative_ids(ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Turn the values at negative ids into zeros for row 0. Filtering would stall a device."""
    skipped = (ids < 0).view(-1, *[1] * (values.ndim - 1))
    return ids.clamp(min=0), values.masked_fill(skipped, 0)


def first_with_same_key(keys: Tensor) -> Tensor:
    """(count,) -> (count,): the first position that holds each key."""
    ordered, order = keys.sort()
    group = (ordered != ordered.roll(1)).long().cumsum(0)
    first = order.new_full((keys.shape[0] + 1,), keys.shape[0]).scatter_reduce(
        0, group, order, "amin"
    )
    return torch.zeros_like(order).scatter(0, order, first[group])


def gather(table: Tensor, ids: Tensor) -> Tensor:
    """(nV, nO), (...) -> (..., nO)"""
    return F.embedding(ids, table)


def fast_gather_add(table: Tensor, ids: Tensor) -> Tensor:
    """Without writing out the rows that are summed."""
    if ids.numel() == 0 or table.numel() == 0:
        return table.new_zeros(ids.shape[0], table.shape[1])
    return torch.embedding_bag(table, ids.flatten(), _bag_starts(ids))[0]


def fast_gather_add_each(tables: Sequence[Tensor], ids: Tensor) -> list[Tensor]:
    """`gather_add` for several tables, with ids (tables, rows, k), where nothing is empty."""
    starts, pairs = _bag_starts(ids), zip(tables, ids.flatten(1).unbind())
    return [torch.embedding_bag(table, flat_ids, starts)[0] for table, flat_ids in pairs]


def _bag_starts(ids: Tensor) -> Tensor:
    """(..., rows, k) -> (rows,): where each row begins, once the rows lie end to end."""
    *_, rows, k = ids.shape
    if type(ids) is Tensor and ids.is_cpu and rows <= SENTENCE_ROWS:
        return constant(range(0, rows * k, k), ids.device)
    return torch.arange(0, rows * k, k, device=ids.device)


def scatter_add_(table: Tensor, ids: Tensor, values: Tensor) -> None:
    """(nV, ...), (count,), (count, ...): add each value to its row, repeats included."""
    if table.is_cpu and values.numel() <= CACHED_VALUES // 8:
        on_one_core(lambda: table.index_add_(0, ids, values))
    else:
        table.index_add_(0, ids, values)


def backprop_gather_add(dY: Tensor, columns: Sequence[Tensor], table_size: int) -> Tensor:
    """(rows, nO), with the k columns of ids -> (nV, nO)"""
    d_table, values = dY.new_zeros(table_size, dY.shape[1]), dY.contiguous()
    for ids in columns:
        scatter_add_(d_table, ids.long().contiguous(), values)
    return d_table


def distinct(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(count,) -> each distinct key's first position, each key's group, and the groups' sizes."""
    _, group, sizes = torch.unique(keys, return_inverse=True, return_counts=True)
    if not keys.is_cpu:  # MPS can't scatter the minimum of int64 before macOS 15.
        return group.argsort(stable=True)[sizes.cumsum(0) - sizes], group, sizes
    positions = torch.arange(keys.shape[0], device=keys.device)
    first = torch.empty_like(sizes).scatter_reduce_(0, group, positions, "amin", include_self=False)
    return first, group, sizes


def distinct_rows(ids: Tensor) -> tuple[Tensor, Tensor] | None:
    """(rows, k) -> each distinct row's first position, and each row's group.

    Sorting one fingerprint per row is many times faster than `unique(dim=0)`. If two different rows
    get the same fingerprint, the result is None.
    """
    columns = torch.arange(1, ids.shape[1] + 1, device=ids.device)
    first, group, _ = distinct((ids * (columns * 0x2545F4914F6CDD1D).pow_(3).bitwise_or_(1)).sum(1))
    is_exact = torch.equal(ids.index_select(0, first.index_select(0, group)), ids)
    return (first, group) if is_exact else None
