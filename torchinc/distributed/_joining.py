"""Joining the other ranks, and leaving them."""

import atexit
import os
from datetime import timedelta

import torch.distributed as dist

from ..about import __version__
from ..backends import get_current_ops
from ..backends._boundary import boundary
from ..backends._devices import require_gpu
from . import _interface
from ._group import LostContact, from_each_rank, is_joined, own_name

_GROUPS_FORMED = "torchinc/groups formed"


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
    whole_store, rank, count = next(dist.rendezvous("env://", timeout=timeout))
    # torchrun keeps its store when it restarts the ranks, with their dead addresses in it. So each
    # group has keys of its own. The first has those that torch would give it.
    earlier = whole_store.add(_GROUPS_FORMED, 0)
    store = dist.PrefixStore(f"default_pg{earlier or ''}", whole_store)
    notes = [f"torchinc/meeting address/{each}" for each in range(count)]
    store.set(notes[rank], _interface.outward_address(os.environ["MASTER_ADDR"]) or "")
    if backend == "gloo":
        _interface.choose_interface(store.get(note).decode() for note in [notes[rank], *notes])
    else:
        store.wait(notes)  # Unlike gloo, NCCL doesn't wait for the others to join.
    dist.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=timeout)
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
