"""A run's output folder: one job at a time, and never half a model."""

import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock

from ..._plumbing.warning import warn_caller
from ..._storage import files

CHECKPOINT = "checkpoint.bin"
LAST, BEST = "model-last", "model-best"
_LOCK = ".torchinc.lock"

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # macOS's RENAME_SWAP has the same value.


class Refusal(Exception):
    """The run can't start, and has changed nothing."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system holds the lock, so it ends with the process, however that ends."""
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(folder / _LOCK, timeout=0))
        except filelock.Timeout:
            raise Refusal(f"{folder} is locked: another job is training there.") from None
        except NotImplementedError:
            warn_caller(f"{folder} is on a file system without locks: run only one job there.")
        except OSError as error:
            raise Refusal(f"Cannot write to {folder}: {error}") from None
        yield


def read_checkpoint(folder: Path) -> bytes | None:
    try:
        return (folder / CHECKPOINT).read_bytes()
    except FileNotFoundError:
        # Starting afresh is right for a restart after an early crash, but deletes any models.
        if any(folder.glob("model-*")):
            raise Refusal(f"{folder} has trained models, but no {CHECKPOINT}.") from None
        print(f"There is no checkpoint in {folder} yet, so this run starts afresh.")
        return None
    except OSError as error:
        raise Refusal(str(error)) from None


def tidy(folder: Path) -> None:
    """Put right what a kill has left."""
    files.remove_drafts(folder)
    for model in folder / LAST, folder / BEST:
        if _aside(model).exists() and not model.exists():
            _aside(model).rename(model)
        files.remove(_aside(model))
        files.remove_drafts(model, recursive=True)


def remove_models(folder: Path) -> None:
    for name in BEST, LAST:
        with suppress(FileNotFoundError):
            files.remove((folder / name).rename(files.draft_beside(folder / name)))


def save_models(folder: Path, to_disk: Callable[[Path], None], is_best: bool) -> None:
    def write_last(draft: Path) -> None:
        to_disk(draft)
        # spaCy saves over the old folder, and so keeps what users and loggers have put there.
        for path in (folder / LAST).glob("*"):
            if not (copy := draft / path.name).exists():
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, copy)

    _replace(folder / LAST, write_last)
    if is_best:
        _replace(folder / BEST, partial(shutil.copytree, folder / LAST))


def _replace(model: Path, write: Callable[[Path], object]) -> None:
    draft = files.draft_beside(model)
    try:
        write(draft)
        _flush(draft)
        if not os.path.lexists(model):
            draft.rename(model)
        elif not _exchange(draft, model):
            model.rename(_aside(model))
            try:
                draft.rename(model)
            finally:
                _aside(model).rename(draft if model.exists() else model)
    finally:
        files.remove(draft)


def _aside(model: Path) -> Path:
    """Where the old model waits between two renames, if the system can't exchange folders."""
    return model.with_name(f".{model.name}.old")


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
