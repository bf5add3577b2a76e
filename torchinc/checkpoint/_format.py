"""The file: a line with the format's version, a SHA-256 of the rest, and a msgpack map."""

import hashlib
import re
from typing import Any

from .._arrays.bridge import is_array, to_numpy
from .._storage.decoding import pack, unpack
from ..types._nested import convert_recursive

# 2 adds "components", and more to what `torchinc train` keeps in "extra". 3 adds more to that,
# and the gradients of Keras models and MXNet blocks.
VERSION = 3
_HEADER = re.compile(rb"torchinc checkpoint (\d{1,9})\n(.{32})", re.DOTALL)


def encode(contents: dict[str, Any]) -> bytes:
    body = pack(convert_recursive(is_array, to_numpy, contents), "the checkpoint")
    return b"torchinc checkpoint %d\n%b%b" % (VERSION, hashlib.sha256(body).digest(), body)


def decode(data: bytes) -> dict[str, Any]:
    header = _HEADER.match(data)
    if header is None:
        raise ValueError("it is not a torchinc checkpoint, or has been cut short")
    if not 1 <= int(header[1]) <= VERSION:
        raise ValueError(
            f"it has format {int(header[1])}, and this torchinc reads 1 to {VERSION}: upgrade it"
        )
    body = memoryview(data)[header.end() :]
    if hashlib.sha256(body).digest() != header[2]:
        raise ValueError("it is damaged, or has been cut short")
    return unpack(body, "its contents")
