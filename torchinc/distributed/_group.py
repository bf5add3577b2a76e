"""The group of ranks: joining it, and exchanging small values within it."""

import atexit
import importlib
import os
import socket
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..about import __version__
from ..backends import get_current_ops
from ..backends._boundary import boundary
from ..backends._devices import require_gpu
from ..kernels.memory import check_memory
from . import _interface

_GROUPS_FORMED = "torchinc/groups formed"


class LostContact(RuntimeError):
    """Another rank can't be reached."""


class VersionsDiffer(RuntimeError):
    """The ranks might not make the same exchanges in the same order."""


def init(*, gpu_id: int = -1, timeout: float = 1800) -> None:
    """Join the other ranks, over NCCL on CUDA and over gloo elsewhere. Call it before building.

    gpu_id: the first GPU to use on each machine, whose ranks take one each. Without it, a rank that
        is on GPU 0 moves to the GPU of its local rank, and one that is on another stays there.
    timeout: the seconds to wait for a rank that has gone silent. Then gloo raises, and NCCL ends
        the process.

    Ranks with different versions of torchinc get a RuntimeError.
    """
    if is_joined():
        return
    device, local_rank = boundary(get_current_ops()).device, int(os.environ.get("LOCAL_RANK", 0))
    if gpu_id >= 0:
        require_gpu(gpu_id + local_rank)
    elif device.type == "cuda":
        require_gpu(device.index or local_rank)
    if "WORLD_SIZE" not in os.environ:
        return
    use_nccl = boundary(get_current_ops()).device.type == "cuda" and dist.is_nccl_available()
    try:
        older_ranks = _form_group("nccl" if use_nccl else "gloo", timedelta(seconds=timeout))
    except RuntimeError as error:
        raise LostContact(
            "Not all ranks could be reached. See that each has started, and has torchinc "
            f"{__version__}. On a host with several networks, name the one to use in "
            f"{_interface.VARIABLE}: {error}"
        ) from error
    # Leaving an NCCL group waits for the others. After a failure, which an exit handler can't
    # always tell, they would be waiting for this rank in a collective.
    if not use_nccl:
        atexit.register(leave)
    _check_versions(older_ranks)


def leave() -> None:
    if is_joined():
        dist.destroy_process_group()


def _form_group(backend: str, timeout: timedelta) -> list[int]:
    """Gives the ranks that have joined without leaving a note, as older versions do."""
    # transformers imports this, and its default arguments hold any group that exists by then. The
    # group's threads would outlive `leave`, and could abort the process as Python ends.
    importlib.import_module("torch.distributed.nn.functional")
    whole_store, own, count = next(dist.rendezvous("env://", timeout=timeout))
    # torchrun keeps its store when it restarts the ranks, with their dead addresses in it. So each
    # group has keys of its own. The first has those that torch would give it.
    earlier = whole_store.add(_GROUPS_FORMED, 0)
    store = dist.PrefixStore(f"default_pg{earlier or ''}", whole_store)
    notes = [f"torchinc/meeting address/{each}" for each in range(count)]
    store.set(notes[own], _interface.outward_address(os.environ["MASTER_ADDR"]) or "")
    if backend == "gloo":
        _interface.choose_interface(store.get(note).decode() for note in [notes[own], *notes])
    else:
        store.wait(notes)  # Unlike gloo, NCCL doesn't wait for the others to join.
    dist.init_process_group(backend, store=store, rank=own, world_size=count, timeout=timeout)
    whole_store.set(_GROUPS_FORMED, str(earlier + 1))
    return [each for each, note in enumerate(notes) if not store.check([note])]


def _check_versions(older_ranks: list[int]) -> None:
    if older_ranks:  # They wouldn't answer.
        versions = [(own_name(), __version__), (f"rank {older_ranks[0]}", "an older one")]
    else:
        versions = from_each_rank((own_name(), __version__))
    first_with = {version: name for name, version in reversed(versions)}
    if len(first_with) > 1:
        listed = ", and ".join(sorted(f"{name} has {each}" for each, name in first_with.items()))
        raise VersionsDiffer(f"The ranks' versions of torchinc differ: {listed}.")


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
