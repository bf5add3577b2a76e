"""Reading rows of a table."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def gather_add(table: Tensor, ids: Tensor) -> Tensor:
    """(nV, nO), (rows, k) -> (rows, nO): the sum of the k table rows that each row names."""
    if ids.shape[1] == 0 or table.numel() == 0:
        return table.new_zeros(ids.shape[0], table.shape[1])
    return gather_add_each([table], ids.unsqueeze(0))[0]


def gather_add_each(tables: Sequence[Tensor], ids: Tensor) -> list[Tensor]:
    """`gather_add` for several tables, with ids (tables, rows, k), where k is not zero."""
    _, rows, k = ids.shape
    starts = torch.arange(0, rows * k, k, device=ids.device)
    pairs = zip(tables, ids.flatten(1).unbind())
    return [torch.embedding_bag(table, flat_ids, starts)[0] for table, flat_ids in pairs]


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
