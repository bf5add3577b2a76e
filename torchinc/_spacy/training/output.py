"""A run's output folder: locking it, replacing its models atomically, and keeping users' files."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import filelock

from ..._plumbing.warning import warn_caller
from ..._storage import files, folders
from ..._storage.attributes import copy_attributes, unless_refused

CHECKPOINT = "checkpoint.bin"
LAST, BEST = "model-last", "model-best"
_LOCK = ".torchinc.lock"
# What spaCy's own vocabulary, tokenizers and components write, each within its folder.
_SPACY_FILES = (
    *("cfg", "model", "moves", "trees", "patterns", "patterns.jsonl", "kb", "kb/contents"),
    *("kb/strings.json", "lookups", "lookups/lookups.bin", "lookups.bin", "strings.json"),
    *("key2row", "vectors", "vectors.cfg", "pkuseg_model", "pkuseg_processors", "pyvi_model"),
)


class CannotStart(Exception):
    """The run can't start, and has changed nothing."""


class WriteFailure(BaseException):
    """A write failed. Not an `Exception`, or spaCy would announce that it is saving the model."""


@dataclass
class Inventory:
    """What a run has put in its models' folders, by relative path. All else there is the user's.

    The fields' names are part of the checkpoint's format.
    """

    written: list[str] = field(default_factory=list)  # By the pipeline, at any time.
    copied: dict[str, int] = field(default_factory=dict)  # Users' files in BEST, with mtimes.


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock the folder. The operating system releases the lock even if the process is killed."""
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(folder / _LOCK, timeout=0))
        except filelock.Timeout:
            raise CannotStart(f"{folder} is locked: another job is training there.") from None
        except NotImplementedError:
            warn_caller(f"{folder} is on a file system without locks: run only one job there.")
        except OSError as error:
            raise CannotStart(f"Cannot write to {folder}: {error}") from None
        yield


def check_unused(folder: Path) -> None:
    if (folder / CHECKPOINT).exists():
        raise CannotStart(
            f"{folder} has the checkpoint of an earlier run. Add --resume to go on from it, or "
            "--overwrite to delete it and its models."
        )
    if any((model / "meta.json").exists() for model in _models(folder)):
        raise CannotStart(
            f"{folder} has trained models, but no {CHECKPOINT} to --resume from. Train into "
            "another folder, or use --overwrite to delete them."
        )


def _models(folder: Path) -> Iterator[Path]:
    for name in LAST, BEST:
        yield from (folder / name, folders.aside(folder / name))


def read_checkpoint(folder: Path) -> bytes | None:
    try:
        return (folder / CHECKPOINT).read_bytes()
    except FileNotFoundError:
        check_unused(folder)  # An unused folder means a restart after an early crash.
        print(f"There is no checkpoint in {folder} yet, so this run starts afresh.")
        return None
    except OSError as error:
        raise CannotStart(str(error)) from None


def guess_inventory(folder: Path) -> Inventory:
    """For models with no checkpoint. A file whose name spaCy doesn't use counts as the user's."""
    names = set()
    for model in _models(folder):
        with suppress(OSError, ValueError, LookupError, TypeError):
            components = json.loads((model / "meta.json").read_bytes())["components"]
            parts = ["vocab", "tokenizer", *components]
            within = [f"{part}/{name}" for part in parts for name in _SPACY_FILES]
            names |= {"meta.json", "config.cfg", *parts, *within} & {*folders.entries(model)}
    return Inventory(sorted(names))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The error's own path is a temporary one, unless a component failed to read a file.
        cause = error if isinstance(error, FileNotFoundError) else error.strerror or error
        raise WriteFailure(f"Cannot write {path}: {cause}") from error


def recover(folder: Path) -> None:
    """Clean up after a job that was killed while it was writing."""
    with _writing(folder):
        files.remove_drafts(folder)
        files.remove_drafts_of(Path(os.path.realpath(folder / CHECKPOINT)))
        for name in LAST, BEST:
            folders.recover(folder / name)


def save_checkpoint(folder: Path, data: bytes) -> None:
    # As with the models, a hard link to the old file keeps the old contents.
    with _writing(folder / CHECKPOINT):
        files.write_bytes(folder / CHECKPOINT, data, through_hard_links=False)


def remove_models(folder: Path, inventory: Inventory) -> None:
    for model in filter(Path.is_dir, (folder / BEST, folder / LAST)):
        with _writing(model):
            folders.replace(model, Path.mkdir, inventory.written)


def save_models(
    folder: Path, to_disk: Callable[[Path], None], is_best: bool, inventory: Inventory
) -> None:
    last, best = folder / LAST, folder / BEST
    with _writing(last):
        names = folders.replace(last, to_disk, inventory.written)
    inventory.written = sorted({*inventory.written, *names})
    if is_best and os.path.realpath(best) != os.path.realpath(last):
        with _writing(best):
            copy = partial(_copy_folder, last, best, {*names}, inventory.copied, "")
            folders.replace(best, copy, inventory.written)


def _copy_folder(
    last: Path, best: Path, written: Collection[str], copied: dict[str, int], name: str, draft: Path
) -> None:
    """Copy LAST to BEST with the user's files, as spaCy does, but overwrite none of the user's."""
    (draft / name).mkdir()
    for child in os.listdir(last / name):
        path = f"{name}/{child}" if name else child
        source, existing = last / path, best / path
        with ExitStack() as stack:
            if path not in written:
                stack.enter_context(unless_refused())  # It may be unreadable, or gone by now.
                if not _should_copy(source, existing, copied.get(path)):
                    continue
            if folders.is_folder(source):
                _copy_folder(last, best, written, copied, path, draft)
            elif source.is_symlink() or source.is_file():
                shutil.copy2(source, draft / path, follow_symlinks=False)
                _copy_metadata(source, draft / path)
                if path not in written:
                    copied[path] = (draft / path).lstat().st_mtime_ns
    _copy_metadata(last / name, draft / name)


def _should_copy(source: Path, existing: Path, time_of_copy: int | None) -> bool:
    if not os.path.lexists(existing):
        return True
    if folders.is_folder(source):
        return folders.is_folder(existing)
    return existing.lstat().st_mtime_ns == time_of_copy != source.lstat().st_mtime_ns


def _copy_metadata(source: Path, copy: Path) -> None:
    if not source.is_symlink():
        with unless_refused():
            shutil.copymode(source, copy)  # Even if the owner can't be the same.
            copy_attributes(source, copy)
