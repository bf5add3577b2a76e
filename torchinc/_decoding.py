"""Decoding stored bytes that may be damaged or hostile, within stated limits."""

import gc
import importlib
import io
import zipfile
from collections.abc import Iterable
from itertools import chain, count
from typing import Any

import srsly

# Each is far above any real model.
MAX_DEPTH = 100
MAX_CONTAINERS = 2**21
MAX_DIMENSION = 2**40
MAX_EXPANSION = 100

# srsly 2 has its own copy of msgpack, and srsly 3 depends on the package.
_MSGPACK = "srsly.msgpack._unpacker" if hasattr(srsly, "msgpack") else "msgpack"
_Unpacker = importlib.import_module(_MSGPACK).Unpacker
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_CAUSES = {"OutOfData": "it ends before the sizes that it declares", "StackError": _TOO_DEEP}


def unpack(data: bytes | memoryview, what: str) -> Any:
    """The value in msgpack data, or a ValueError that starts with `what`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{what}: expected bytes, got {type(data).__name__}.")
    was_collecting = gc.isenabled()
    try:
        _check_limits(data)
        return srsly.msgpack_loads(data)
    except Exception as error:  # The array decoder raises whatever numpy makes of damaged input.
        cause = _CAUSES.get(type(error).__name__) or str(error) or type(error).__name__
        raise ValueError(f"{what}: damaged or foreign data ({cause}).") from error
    finally:
        (gc.enable if was_collecting else gc.disable)()  # srsly 2 leaves it off after an error.


class _Depth(int):
    """Stands for a list or a map that has been checked."""


_DEPTHS = [_Depth(depth) for depth in range(MAX_DEPTH + 1)]


def _check_limits(data: Any) -> None:
    containers = count(1)

    def measure(items: Iterable[Any]) -> _Depth:
        if next(containers) > MAX_CONTAINERS:
            raise ValueError(f"more than {MAX_CONTAINERS:,} lists and maps")
        depth = 1 + max((item for item in items if type(item) is _Depth), default=0)
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        return _DEPTHS[depth]

    def reader(**hooks: Any) -> Any:
        unpacker = _Unpacker(raw=True, max_buffer_size=len(data) + 1, **hooks)
        unpacker.feed(data)
        return unpacker

    # Skipping allocates nothing, and shows that each declared length is backed by data.
    reader().skip()
    reader(list_hook=measure, object_pairs_hook=lambda pairs: measure(chain(*pairs))).unpack()


def check_archive(data: bytes) -> None:
    """Refuse one of torch's zip archives that would expand absurdly. torch hardly compresses."""
    if data[:2] == b"PK":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
        if expanded > MAX_EXPANSION * len(data):
            raise ValueError(f"an archive of {len(data):,} bytes declares {expanded:,}")
