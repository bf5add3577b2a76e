"""Data-parallel training on torch.distributed, in processes that `torchrun` starts.

In a single process each of these does nothing, so one script serves for both.
"""

from ._batches import shard, synchronized
from ._group import init, rank, world_size
from ._weights import average_gradients, broadcast_weights

__all__ = [
    "average_gradients",
    "broadcast_weights",
    "init",
    "rank",
    "shard",
    "synchronized",
    "world_size",
]
