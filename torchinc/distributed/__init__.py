"""Data-parallel training on torch.distributed, in processes that `torchrun` starts.

In a single process each of these does nothing, so one script serves for both.

>>> from torchinc.api import Adam, Linear
>>> init()
>>> model, optimizer = Linear(2, 3).initialize(), Adam()
>>> broadcast_weights(model)
>>> for X in synchronized(shard([model.ops.alloc2f(4, 3)] * 10)):
...     if X is not None:
...         Y, backprop = model.begin_update(X)
...         dX = backprop(Y - 1)
...     average_gradients(model, weight=0 if X is None else len(X))
...     model.finish_update(optimizer)
>>> rank(), world_size()
(0, 1)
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
