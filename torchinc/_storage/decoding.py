"""Decoding stored bytes that may be damaged or hostile, within stated limits."""

import importlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count
from typing import Any

import srsly

from .._plumbing.torch_errors import is_out_of_device_memory, is_out_of_host_memory

# Each is far above any real model.
MAX_DEPTH = 100
MAX_CONTAINERS = 2**21
MAX_DIMENSION = 2**40
MAX_EXPANSION = 100
_BYTES_PER_CONTAINER = 4  # Past MAX_CONTAINERS. Any table of that many distinct rows has more.

# This is `srsly.msgpack_loads` without its switching of the garbage collector, which is one setting
# for all threads. srsly 2 has its own copy of msgpack, and srsly 3 depends on the package.
if hasattr(srsly, "msgpack"):
    _msgpack = importlib.import_module("srsly.msgpack._unpacker")
    _loads = srsly.msgpack.loads
else:
    _msgpack = importlib.import_module("msgpack")
    _loads = partial(_msgpack.loads, object_hook=srsly.msgpack_decoders._run, strict_map_key=False)

_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_CAUSES = {"OutOfData": "it ends before the sizes that it declares", "StackError": _TOO_DEEP}


@contextmanager
def refusing(problem: str, kind: type[Exception] = ValueError) -> Iterator[None]:
    """Decoders fail on bad data in many ways. Raise `kind` for all but a lack of memory."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if is_out_of_device_memory(error):
            raise
        if is_out_of_host_memory(error):
            raise MemoryError(str(error)) from error
        cause = _CAUSES.get(type(error).__name__) or str(error) or type(error).__name__
        raise kind(f"{problem}: {cause}") from error


def unpack(data: bytes | memoryview, what: str) -> Any:
    """The value in msgpack data, or a ValueError that starts with `what`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{what}: expected bytes, got {type(data).__name__}.")
    with refusing(f"{what}: damaged or foreign data"):
        return _read(data)


def pack(value: Any, what: str) -> bytes:
    """The value as msgpack data, or a ValueError that names `what` if `unpack` would refuse it."""
    data = srsly.msgpack_dumps(value)
    if not isinstance(value, str | bytes | int | float | None):
        with refusing(f"Cannot save {what}, as it would not load"):
            _read(data)
    return data


def _read(data: Any) -> Any:
    # srsly's decoders act only on maps, and srsly 2 takes a millisecond to look them up.
    has_maps = _check_limits(data)
    return (_loads if has_maps else _msgpack.unpackb)(data, raw=False)


class _Depth(int):
    """Stands for a list or a map that has been checked."""


_DEPTHS = [_Depth(depth) for depth in range(MAX_DEPTH + 1)]


def _check_limits(data: Any) -> bool:
    """Says whether the data has any map."""
    has_maps = False
    containers, allowed = count(1), max(MAX_CONTAINERS, len(data) // _BYTES_PER_CONTAINER)

    def measure(items: Iterable[Any]) -> _Depth:
        if next(containers) > allowed:
            raise ValueError(f"more than {MAX_CONTAINERS:,} lists and maps, with little in them")
        depth = 1 + max((item for item in items if type(item) is _Depth), default=0)
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        return _DEPTHS[depth]

    def measure_map(pairs: Iterable[Any]) -> _Depth:
        nonlocal has_maps
        has_maps = True
        return measure(chain(*pairs))

    _check_lengths(data)
    hooks = {"list_hook": measure, "object_pairs_hook": measure_map}
    _msgpack.unpackb(data, raw=True, strict_map_key=False, **hooks)
    return has_maps


def _check_lengths(data: Any) -> None:
    """Skipping builds no values, and shows that each declared length is backed by data."""
    unpacker = _msgpack.Unpacker(max_buffer_size=len(data) + 1)
    unpacker.feed(data)
    unpacker.skip()


def check_archive(data: bytes) -> None:
    """Refuse one of torch's zip archives that would expand absurdly. torch hardly compresses."""
    if data[:2] == b"PK":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
        if expanded > MAX_EXPANSION * len(data):
            raise ValueError(f"an archive of {len(data):,} bytes declares {expanded:,}")
