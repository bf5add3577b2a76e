"""How this process came about."""

import os
import sys

_PF_FORKNOEXEC = 0x40  # Linux's flag for a process that was forked, and has not called exec.
_first_pid = os.getpid()
_pid_without_torch: int | None = None


def is_forked() -> bool:
    """Even if that was done from C, or before torchinc was imported."""
    if os.getpid() != _first_pid:
        return True
    try:
        with open("/proc/self/stat", "rb") as file:
            # The command's name comes first, in brackets, and may hold any character.
            flags = file.read().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _PF_FORKNOEXEC)
    except (OSError, IndexError, ValueError):
        return False


def is_spawned_worker() -> bool:
    """Whether multiprocessing started it, or a library built on that, such as loky."""
    if "--multiprocessing-fork" in sys.orig_argv:
        return True
    processes = sys.modules.get("multiprocessing.process")
    return processes is not None and (
        processes.parent_process() is not None
        # A worker imports and unpickles its work before it knows of its parent.
        or getattr(processes.current_process(), "_inheriting", False)
    )


def note_if_torch_is_absent() -> None:
    global _pid_without_torch
    if "torch" not in sys.modules:
        _pid_without_torch = os.getpid()


def may_have_inherited_torch() -> bool:
    """Whether torch may have been loaded, and have computed, before a fork."""
    return _pid_without_torch != os.getpid() and is_forked()
