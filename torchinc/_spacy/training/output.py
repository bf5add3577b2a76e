"""A run's output folder: one job at a time, and never half a model."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock

from ..._plumbing.warning import warn_caller
from ..._storage import files, folders

CHECKPOINT = "checkpoint.bin"
LAST, BEST = "model-last", "model-best"
_LOCK = ".torchinc.lock"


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
        if folders.aside(model).exists() and not model.exists():
            folders.aside(model).rename(model)
        files.remove(folders.aside(model))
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

    folders.replace(folder / LAST, write_last)
    if is_best:
        folders.replace(folder / BEST, partial(shutil.copytree, folder / LAST))
