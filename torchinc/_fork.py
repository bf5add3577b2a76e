"""Keep a forked child from hanging on its parent's thread pool."""

import os
import sys


def _drop_to_one_thread() -> None:
    # OpenMP's workers don't survive a fork, and the child would wait for them for ever.
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.set_num_threads(1)


def guard_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_drop_to_one_thread)
