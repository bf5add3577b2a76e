"""Reading and writing files, without ever leaving half of one."""

import contextlib
import io
import json
import os
import secrets
import shutil
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from .attributes import copy_attributes, unless_refused

_DRAFT = ".torchinc-{}.tmp"


def as_path(path: str | Path) -> Path:
    """Leave path objects as they are: a subclass may stand for a bucket, not a local file."""
    return path if hasattr(path, "open") else Path(path)  # type: ignore[return-value]


def read_bytes(path: str | Path) -> bytes:
    with as_path(path).open("rb") as file:
        return file.read()


def decode_text(data: bytes, source: str) -> str:
    """A text file as editors save it, with plain newlines. The error's `reason` has the line."""
    try:
        # If there is a byte order mark, this names a codec that drops it.
        text = data.decode(json.detect_encoding(data))
        if "\0" in text:
            raise UnicodeDecodeError("text", data, data.index(0), data.index(0) + 1, "null byte")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        is_binary = error.reason == "null byte"
        fault = "has a null byte" if is_binary else f"is not valid {error.encoding}"
        error.reason = f"{source}, line {line}, {fault}. Save it as UTF-8 text."
        raise error from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_bytes(path: str | Path, data: bytes, *, through_hard_links: bool = True) -> None:
    """Write `data` wherever `open` could, so that a failure leaves the old file as it was.

    through_hard_links: whether the file's other names get the new data too, or keep the old.
    """
    path = as_path(path)
    if type(path).open is not Path.open:  # It may be remote.
        with path.open("wb") as file:
            file.write(data)
        return
    try:
        old = None
        with contextlib.suppress(FileNotFoundError):
            old = path.stat()
        if old is not None and not stat.S_ISREG(old.st_mode):  # A pipe or a device.
            path.write_bytes(data)
        elif old is not None and _is_shared(old, through_hard_links):
            _overwrite(path, data)
        else:
            if old is not None:  # A rename would take no notice of the file's own permissions.
                os.close(os.open(path, os.O_WRONLY))
            with prepared(Path(os.path.realpath(path)), lambda: data) as commit:
                commit()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_shared(file: os.stat_result, counting_hard_links: bool) -> bool:
    """Whether it is reached in some way that would miss a new file of the same name.

    An empty file has nothing to lose, and whoever made it often has it open, as `tempfile` does.
    """
    return not file.st_size or not file.st_nlink or (counting_hard_links and file.st_nlink > 1)


@contextlib.contextmanager
def prepared(target: Path, contents: Callable[[], bytes]) -> Iterator[Callable[[], None]]:
    """Write a draft, and give the function that puts it in the place of `target`, which is no link.

    Where there can be no draft with the old file's attributes, or no rename, that function writes
    over the old file.
    """
    draft, is_ready = draft_beside(target), False

    def commit() -> None:
        if is_ready:
            with unless_refused():
                os.replace(draft, target)
                return sync_folder(target.parent)
        _overwrite(target, contents())

    try:
        with unless_refused():
            is_new = not target.exists()
            # Nobody else may open it before it has the old file's permissions.
            with open(
                draft, "xb", opener=partial(os.open, mode=0o666 if is_new else 0o600)
            ) as file:
                if not is_new:
                    copy_attributes(target, draft)
                file.write(contents())
                file.flush()
                os.fsync(file.fileno())
            is_ready = True
        yield commit
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place, and put the old bytes back after an error or an interrupt."""
    old, is_new = None, not path.exists()
    with contextlib.suppress(PermissionError, FileNotFoundError):
        old = path.read_bytes()

    def without_truncating(name: str, flags: int) -> int:
        return os.open(name, flags & ~os.O_TRUNC, 0o666)

    with open(path, "wb", buffering=0, opener=without_truncating) as file:
        size, new, has_begun = os.fstat(file.fileno()).st_size, memoryview(data), False
        try:
            # What needs more room goes first, so that a full disk is met before any old byte.
            _write_at(file, size, new[size:])
            has_begun = True
            _write_at(file, 0, new[:size])
            file.truncate(len(new))
            _sync(file.fileno())
        except BaseException:
            with contextlib.suppress(OSError):
                file.truncate(size)
                if has_begun and old is not None:
                    _write_at(file, 0, memoryview(old))
                if is_new:
                    path.unlink()
            raise


def _write_at(file: io.FileIO, position: int, data: memoryview) -> None:
    file.seek(position)
    while data:
        data = data[file.write(data) :]
    _sync(file.fileno())


def _sync(descriptor: int) -> None:
    with unless_refused():
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Until its folder is on the disk, a power cut can undo a rename."""
    with unless_refused():  # Windows can't open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def draft_beside(path: Path) -> Path:
    """An unused name in the same folder, from where a rename is atomic."""
    return path.with_name(_draft_name(path, secrets.token_hex(8)))


def _draft_name(path: Path, ending: str) -> str:
    return _DRAFT.format(f"{zlib.crc32(os.fsencode(path.name)):08x}-{ending}")


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        _make_writable(path)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _make_writable(folder: Path) -> None:
    if ~folder.stat().st_mode & stat.S_IRWXU:
        folder.chmod(stat.S_IRWXU)
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            _make_writable(path)


def remove_drafts(folder: Path, *, recursive: bool = False) -> None:
    """Delete what a process that was killed while saving has left. None may be saving now."""
    for draft in list((folder.rglob if recursive else folder.glob)(_DRAFT.format("*"))):
        remove(draft)


def remove_drafts_of(path: Path) -> None:
    """The same for just one file or folder, whose neighbours may be being saved."""
    for draft in list(path.parent.glob(_draft_name(path, "*"))):
        remove(draft)


@contextlib.contextmanager
def make_tempfile(mode: str = "r") -> Iterator[IO[Any]]:
    """A named file that others may open, and that is gone when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.touch()
        with path.open(mode) as file:
            yield file
