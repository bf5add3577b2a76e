"""The group of ranks, and exchanging small values within it."""

import socket
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

from ..kernels.memory import check_memory


class LostContact(RuntimeError):
    """Another rank can't be reached."""


def is_joined() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if is_joined() else 0


def world_size() -> int:
    return dist.get_world_size() if is_joined() else 1


def own_name() -> str:
    return f"rank {rank()} on {socket.gethostname()}"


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
        raise LostContact(problem) from error


def combined(values: Sequence[float], largest: bool = False) -> list[float]:
    """Each value's total over the ranks, or its maximum."""
    if world_size() == 1:
        return list(values)
    tensor = torch.tensor(values, dtype=torch.float64, device=wire_device())
    with communicating():
        dist.all_reduce(tensor, dist.ReduceOp.MAX if largest else dist.ReduceOp.SUM)
    return tensor.tolist()


def is_same_everywhere(value: Any) -> bool:
    """Whether all ranks have a value with this `repr`. Only its checksum travels."""
    checksum = zlib.crc32(repr(value).encode())
    return combined([checksum, -checksum], largest=True) == [checksum, -checksum]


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
