"""Replacing what we wrote in a folder, in one move, and keeping all else that is there."""

import ctypes
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from . import files
from .attributes import copy_attributes, unless_refused

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # macOS's RENAME_SWAP has the same value.


def replace(
    folder: Path, write: Callable[[Path], object], ours: Iterable[str] | None = None
) -> list[str]:
    """Have `write(draft)` make a new folder, and put that in the place of any old one.

    ours: the relative paths of what may be deleted, by default everything. Any other entry stays,
        unless it is a file that `write` has made anew. No link is followed but `folder` itself.

    Gives the paths that `write` made. Where the folder can't be swapped for its like, its files are
    replaced one by one, once all of them are written.
    """
    folder = Path(os.path.realpath(folder))
    disposable = set(entries(folder) if ours is None else ours)
    with _workspace(folder) as workspace:
        draft = workspace / "draft"
        write(draft)
        names = list(entries(draft))
        _flush(draft, names)
        if not _swap_in(draft, names, folder, disposable):
            _replace_each(draft, names, folder, disposable)
    return names


def entries(folder: Path) -> Iterator[str]:
    """The relative path of all within the folder, parents first, without following links."""
    for parent, folders, others in os.walk(folder):
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in folders + others)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def aside(folder: Path) -> Path:
    """Where the old folder waits between two renames, if the system can't exchange folders."""
    folder = Path(os.path.realpath(folder))
    return folder.with_name(f".{folder.name}.old")


def recover(folder: Path) -> None:
    """Put right what a kill during `replace` has left."""
    folder = Path(os.path.realpath(folder))
    if aside(folder).exists() and not folder.exists():
        aside(folder).rename(folder)
    files.remove(aside(folder))
    files.remove_drafts_of(folder)
    files.remove_drafts(folder, recursive=True)


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """An empty folder, beside this one if possible, that hands down the same group and ACL."""
    workspace = files.draft_beside(folder)
    try:
        if not folder.exists():
            workspace.mkdir()
        else:
            with unless_refused():
                workspace.mkdir(0o700)
                copy_attributes(folder, workspace)
                workspace.chmod(workspace.stat().st_mode | stat.S_IRWXU)
            if not workspace.exists():
                workspace = Path(tempfile.mkdtemp())
        yield workspace
    finally:
        files.remove(workspace)


def _flush(folder: Path, names: list[str]) -> None:
    """After a power cut, a checkpoint must not be on the disk without its models."""
    for path in folder, *(folder / name for name in names):
        if is_folder(path):
            files.sync_folder(path)
        elif path.is_file() and not path.is_symlink():
            with unless_refused(), path.open("r+b") as file:
                os.fsync(file.fileno())


def _swap_in(draft: Path, names: list[str], folder: Path, ours: Collection[str]) -> bool:
    """Says whether it could. If so, any old folder is now at `draft`."""
    if not folder.exists():
        draft.rename(folder)
    elif _has_mounts(folder) or _is_working_in(folder):
        # Mounts would go with the old folder and be emptied, and a shell would be left in it.
        return False
    else:
        is_swapped = False
        with unless_refused():
            _carry_over(folder, draft, ours)
            _swap(draft, folder)
            is_swapped = True
            _carry_over(draft, folder, ours)  # Whatever somebody has added in the meantime.
            _keep_newer(draft, folder, {*entries(draft)} - {*ours, *names})
        if not is_swapped:
            return False
    files.sync_folder(folder.parent)
    return True


def _carry_over(old: Path, new: Path, ours: Collection[str], prefix: str = "") -> None:
    """Give the new folder the old one's attributes, and all of its entries that aren't ours.

    They are hard links, so nothing is copied, and whoever has a file open can go on writing to it.
    """
    for name in os.listdir(old):
        source, target, path = old / name, new / name, prefix + name
        if _is_disposable(source, path, ours) and _kind(target) != _kind(source):
            continue
        if _kind(target) not in (None, _kind(source)):
            target = new / _spare_name(source)
        if is_folder(source):
            target.mkdir(exist_ok=True)
            _carry_over(source, target, ours, f"{path}/")
        elif _kind(target) is None:
            os.link(source, target, follow_symlinks=False)
        elif not source.is_symlink():
            copy_attributes(source, target)
    copy_attributes(old, new)
    files.sync_folder(new)


def _keep_newer(old: Path, new: Path, paths: Iterable[str]) -> None:
    """Editors save by a rename, which a link that was made a moment earlier doesn't follow."""
    for source, target in ((old / path, new / path) for path in paths):
        is_file = _kind(source) == _kind(target) == stat.S_IFREG
        if is_file and source.stat().st_mtime_ns > target.stat().st_mtime_ns:
            os.replace(source, target)


def _kind(path: Path) -> int | None:
    return stat.S_IFMT(path.lstat().st_mode) if os.path.lexists(path) else None


def _is_disposable(entry: Path, path: str, ours: Collection[str]) -> bool:
    """A link at one of our paths is the user's, and so is a folder with anything of theirs."""
    if path not in ours or entry.is_symlink():
        return False
    names = os.listdir(entry) if entry.is_dir() else []
    return all(_is_disposable(entry / name, f"{path}/{name}", ours) for name in names)


def _spare_name(entry: Path) -> str:
    """For an entry of the user's that is in the way of one of ours."""
    names = (f"{entry.name}.kept{number or ''}" for number in count())
    return next(name for name in names if not os.path.lexists(entry.with_name(name)))


def _replace_each(draft: Path, names: list[str], folder: Path, ours: Collection[str]) -> None:
    with ExitStack() as drafts:
        commits: list[Callable[[], object]] = []
        for name in names:
            source, target = draft / name, folder / name
            if _kind(target) not in (None, _kind(source)):
                if _is_disposable(target, name, ours):
                    files.remove(target)
                else:
                    target.rename(target.with_name(_spare_name(target)))
            if source.is_symlink():
                commits.append(partial(_link_anew, target, os.readlink(source)))
            elif source.is_dir():
                target.mkdir(stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU, exist_ok=True)
            else:
                commits.append(drafts.enter_context(files.prepared(target, source.read_bytes)))
                commits.append(partial(_copy_times, source.stat(), target))
        try:
            _call_each(commits)
        except KeyboardInterrupt:  # Stopping here would leave parts of two versions.
            _call_each(commits)
            raise
    for name in sorted({*entries(folder)} - {*names}, reverse=True):
        with unless_refused():
            if _is_disposable(stale := folder / name, name, ours):
                files.remove(stale)


def _call_each(pending: list[Callable[[], object]]) -> None:
    while pending:
        pending[0]()
        del pending[0]


def _copy_times(source: os.stat_result, target: Path) -> None:
    with unless_refused():
        os.utime(target, ns=(source.st_atime_ns, source.st_mtime_ns))


def _link_anew(link: Path, destination: str) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(destination)


def _is_working_in(folder: Path) -> bool:
    with suppress(FileNotFoundError):  # The working folder may be gone already.
        return Path.cwd().is_relative_to(folder)
    return False


def _has_mounts(folder: Path) -> bool:
    """Whether it, or anything in it, is a mount point. `ismount` misses Linux's bind mounts."""
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as table:
        unescape = partial(re.sub, rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]))
        points = (Path(os.fsdecode(unescape(line.split(b" ")[4]))) for line in table)
        return any(point.is_relative_to(folder) for point in points)
    return any(os.path.ismount(folder / name) for name in ("", *entries(folder)))


def _swap(draft: Path, folder: Path) -> None:
    if not _exchange(draft, folder):
        try:
            folder.rename(aside(folder))
            draft.rename(folder)
        finally:
            if aside(folder).exists() and not (folder.exists() and draft.exists()):
                aside(folder).rename(draft if folder.exists() else folder)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders atomically, which Python has no call for. Says whether the system could."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0
