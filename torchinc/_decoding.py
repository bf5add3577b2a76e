"""Decoding stored bytes that may be damaged or hostile, within stated limits."""

import io
import zipfile
from itertools import count
from typing import Any

import srsly

# Each is far above any real model. `en_core_web_md`'s largest has some 2,000 lists and maps.
MAX_DEPTH = 100
MAX_CONTAINERS = 2**21
MAX_DIMENSION = 2**40
MAX_EXPANSION = 100


def unpack(data: bytes | memoryview, what: str) -> Any:
    """The value in msgpack data, or a ValueError that starts with `what`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{what}: expected bytes, got {type(data).__name__}.")
    containers = count(1)

    def counted(container: Any) -> Any:
        if next(containers) > MAX_CONTAINERS:
            raise ValueError(f"more than {MAX_CONTAINERS:,} lists and maps")
        return container

    try:
        # Skipping allocates nothing, and shows that each declared length is backed by data.
        skimmer = srsly.msgpack.Unpacker(max_buffer_size=len(data) + 1)
        skimmer.feed(data)
        skimmer.skip()
        del skimmer
        # Not `srsly.msgpack_loads`, which leaves garbage collection off after an error.
        value = srsly.msgpack.loads(data, raw=False, list_hook=counted, object_hook=counted)
        _check_depth(value)
    except Exception as error:  # The array decoder raises whatever numpy makes of damaged input.
        cause = _CAUSES.get(type(error).__name__) or str(error) or type(error).__name__
        raise ValueError(f"{what}: damaged or foreign data ({cause}).") from error
    return value


_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_CAUSES = {"OutOfData": "it ends before the sizes that it declares", "StackError": _TOO_DEEP}


def _check_depth(value: Any) -> None:
    level = [[value]]
    for _ in range(MAX_DEPTH + 1):
        groups = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for group in groups for item in group if type(item) in (list, dict)]
        if not level:
            return
    raise ValueError(_TOO_DEEP)


def check_archive(data: bytes) -> None:
    """Refuse one of torch's zip archives that would expand absurdly. torch hardly compresses."""
    if data[:2] == b"PK":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
        if expanded > MAX_EXPANSION * len(data):
            raise ValueError(f"an archive of {len(data):,} bytes declares {expanded:,}")
