"""How many threads torch computes on, and keeping them safe across forks.

This module and `process` load no torch, as TORCHINC=1 imports them in every process. The others
wait until torch is there: `kernels` imports them, or else the first fork does.
"""

import os
import sys

from . import process


def guard_forks() -> None:
    """Look after forks from Python, even in a program that has imported only torch so far."""
    process.note_if_torch_is_absent()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def _before_fork() -> None:
    # The import belongs here: in the child, a thread that is gone may hold a lock that it needs.
    if hasattr(sys.modules.get("torch"), "set_num_threads"):
        from . import count

        count.pool.guard()


def _in_child() -> None:
    process.note_if_torch_is_absent()
    if adapt := getattr(sys.modules.get(f"{__name__}.count"), "adapt", None):
        adapt()
