"""Replacing a folder in one move."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import files

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # macOS's RENAME_SWAP has the same value.


def replace(folder: Path, write: Callable[[Path], object]) -> None:
    """Have `write(draft)` make a new folder, and put that in the place of any old one."""
    draft = files.draft_beside(folder)
    try:
        write(draft)
        _flush(draft)
        if not os.path.lexists(folder):
            draft.rename(folder)
        elif not _exchange(draft, folder):
            folder.rename(aside(folder))
            try:
                draft.rename(folder)
            finally:
                aside(folder).rename(draft if folder.exists() else folder)
    finally:
        files.remove(draft)


def aside(folder: Path) -> Path:
    """Where the old folder waits between two renames, if the system can't exchange folders."""
    return folder.with_name(f".{folder.name}.old")


def _flush(folder: Path) -> None:
    """After a power cut, a checkpoint must not be on the disk without its models."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(PermissionError), path.open("r+b") as file:
            os.fsync(file.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders atomically, which Python has no call for. Says whether the system could."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0
