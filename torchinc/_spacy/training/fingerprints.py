"""Telling whether two runs have read the same data, wherever its files are."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_TOKEN_ATTRIBUTES = [
    *("ORTH", "SPACY", "NORM", "LEMMA", "TAG", "POS", "MORPH", "HEAD", "DEP", "SENT_START"),
    *("ENT_IOB", "ENT_TYPE", "ENT_KB_ID", "ENT_ID"),
]


class Fingerprint:
    """The count and the digest of a sequence of items."""

    def __init__(self) -> None:
        self.count = 0
        self._hash = hashlib.sha256()

    def add(self, *parts: bytes) -> None:
        self.count += 1
        for part in parts:
            self._hash.update(b"%d:" % len(part))
            self._hash.update(part)

    def watch(self, examples: Iterable[Any]) -> Iterator[Any]:
        """Add each example as it is read, before a component can change it."""
        for example in examples:
            self.add(*_doc_bytes(example.predicted), *_doc_bytes(example.reference))
            yield example

    def summary(self) -> list[Any]:
        return [self.count, self._hash.hexdigest()]


def of_examples(examples: Iterable[Any]) -> list[Any]:
    fingerprint = Fingerprint()
    for _ in fingerprint.watch(examples):
        pass
    return fingerprint.summary()


def of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def of_folder(path: Path) -> str:
    """Of the files directly in it. Hidden ones are left out, as download tools keep notes there."""
    fingerprint = Fingerprint()
    for file in sorted(path.glob("[!.]*")):
        if file.is_file():
            fingerprint.add(os.fsencode(file.name), of_file(file).encode())
    return fingerprint.summary()[1]


def _doc_bytes(doc: Any) -> tuple[bytes, bytes]:
    """A Doc's annotations. `doc.to_bytes` is far slower, and fails on some extensions' values."""
    spans = {
        key: [(span.start, span.end, span.label, span.kb_id, span.id) for span in group]
        for key, group in doc.spans.items()
    }
    tokens = doc.to_array(_TOKEN_ATTRIBUTES).astype("<u8", copy=False)
    return tokens.tobytes(), _as_text([doc.cats, spans, doc.user_data]).encode()


def _as_text(value: Any) -> str:
    """Text that is the same in each process: it has no addresses, and sorts sets and dicts."""
    if isinstance(value, str | int | float | None):
        return json.dumps(value)
    if isinstance(value, dict):
        return f"{{{','.join(sorted(map(_as_text, value.items())))}}}"
    if isinstance(value, set | frozenset):
        return f"{{{','.join(sorted(map(_as_text, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_as_text, value))}]"
    if hasattr(value, "tolist"):
        return repr(value.tolist())
    return value.hex() if isinstance(value, bytes) else type(value).__name__
