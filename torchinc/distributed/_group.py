"""Joining the other ranks, and exchanging small values with them."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..backends import get_current_ops
from ..backends._boundary import boundary
from ..backends._devices import require_gpu
from ..kernels.memory import check_memory


def _is_joined() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if _is_joined() else 0


def world_size() -> int:
    return dist.get_world_size() if _is_joined() else 1


def init(*, gpu_id: int = -1, timeout: float = 1800) -> None:
    """Join the other ranks, over NCCL on CUDA and over gloo elsewhere. Call it before building.

    gpu_id: the first GPU to use on each machine, whose ranks take one each. Without it, a rank that
        is on GPU 0 moves to the GPU of its local rank, and one that is on another stays there.
    timeout: the seconds to wait for a rank that has gone silent. Then gloo raises, and NCCL ends
        the process.
    """
    if _is_joined():
        return
    device, local_rank = boundary(get_current_ops()).device, int(os.environ.get("LOCAL_RANK", 0))
    if gpu_id >= 0:
        require_gpu(gpu_id + local_rank)
    elif device.type == "cuda":
        require_gpu(device.index or local_rank)
    if "WORLD_SIZE" in os.environ:
        use_nccl = boundary(get_current_ops()).device.type == "cuda" and dist.is_nccl_available()
        dist.init_process_group("nccl" if use_nccl else "gloo", timeout=timedelta(seconds=timeout))
        # Leaving an NCCL group waits for the others. After a failure, which an exit handler can't
        # always tell, they would be waiting for this rank in a collective.
        if not use_nccl:
            atexit.register(leave)


def leave() -> None:
    if _is_joined():
        dist.destroy_process_group()


def wire_device() -> torch.device:
    """Where tensors have to be for the ranks to exchange them."""
    # `get_backend` says "undefined" if torch chose the backend.
    on_cuda = "nccl" in dist.get_backend_config()
    return torch.device("cuda", torch.cuda.current_device()) if on_cuda else torch.device("cpu")


@contextmanager
def communicating() -> Iterator[None]:
    try:
        yield
    except (torch.cuda.OutOfMemoryError, MemoryError):
        raise
    except RuntimeError as error:
        check_memory(error)
        problem = f"Rank {rank()} lost contact with another, which has died or timed out: {error}"
        raise RuntimeError(problem) from error


def combined(values: Sequence[float], largest: bool = False) -> list[float]:
    """Each value's total over the ranks, or its maximum."""
    if world_size() == 1:
        return list(values)
    tensor = torch.tensor(values, dtype=torch.float64, device=wire_device())
    with communicating():
        dist.all_reduce(tensor, dist.ReduceOp.MAX if largest else dist.ReduceOp.SUM)
    return tensor.tolist()


def from_first_rank(value: Any) -> Any:
    box = [value]
    if world_size() > 1:
        with communicating():
            dist.broadcast_object_list(box)
    return box[0]


def from_each_rank(value: Any) -> list[Any]:
    values = [value] * world_size()
    if world_size() > 1:
        with communicating():
            dist.all_gather_object(values, value)
    return values
