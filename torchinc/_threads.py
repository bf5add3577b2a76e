"""How many threads torch uses in worker processes."""

import os
import sys
from types import ModuleType


def _drop_to_one_thread() -> None:
    # OpenMP's workers don't survive a fork, and the child would wait for them for ever.
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.set_num_threads(1)


def guard_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_drop_to_one_thread)


def share_cores_with_other_workers(torch: ModuleType) -> None:
    """Give a multiprocessing worker one thread, unless the user has chosen a number.

    Otherwise each of n workers would start a thread for every core.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    # A spawned worker imports the main module before multiprocessing knows of its parent.
    is_worker = "--multiprocessing-fork" in sys.orig_argv or (
        multiprocessing is not None and multiprocessing.parent_process() is not None
    )
    if is_worker and not {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} & os.environ.keys():
        # Both start as the number of cores, and `torch.set_num_threads` changes only the first.
        is_default = torch.get_num_threads() == torch.get_num_interop_threads()
        if is_default:
            torch.set_num_threads(1)
