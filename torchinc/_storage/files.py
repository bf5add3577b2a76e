"""Reading and writing files, without ever leaving half of one."""

import contextlib
import errno
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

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


def write_bytes(path: str | Path, data: bytes) -> None:
    """Write `data` so that a failure at any point leaves the old file as it was."""
    path = as_path(path)
    if type(path).open is not Path.open or (path.exists() and not path.is_file()):
        # Remote paths, pipes and devices can't be renamed over.
        with path.open("wb") as file:
            file.write(data)
        return
    target = Path(os.path.realpath(path))  # Write through a symlink, don't replace it.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = draft_beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def draft_beside(path: Path) -> Path:
    """An unused name in the same folder, from where a rename is atomic."""
    return path.with_name(_DRAFT.format(secrets.token_hex(8)))


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Path, *, recursive: bool = False) -> None:
    """Delete what a process that was killed while saving has left. None may be saving now."""
    for draft in list((folder.rglob if recursive else folder.glob)(_DRAFT.format("*"))):
        remove(draft)


@contextlib.contextmanager
def make_tempfile(mode: str = "r") -> Iterator[IO[Any]]:
    """A named file that others may open, and that is gone when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.touch()
        with path.open(mode) as file:
            yield file
