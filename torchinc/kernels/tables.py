"""Reading rows of a table."""

import torch
import torch.nn.functional as F
from torch import Tensor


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
