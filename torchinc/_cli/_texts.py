"""Reading a file of texts: one to a line, as plain text or as JSON with a "text" key."""

import json
from pathlib import Path
from typing import Any

from .._storage.files import decode_text

_JSON_SUFFIXES = ".jsonl", ".ndjson", ".json"


def read_texts(path: Path) -> dict[int, str]:
    """Each text, by its line number. Blank lines are skipped. Bad data is a ValueError."""
    try:
        content = decode_text(path.read_bytes(), str(path))
    except UnicodeDecodeError as error:
        raise ValueError(error.reason) from None
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    numbered = enumerate(content.split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip()}
    if not lines:
        raise ValueError(f"{path} has no texts.")
    if path.suffix.lower() not in _JSON_SUFFIXES and not _is_record(next(iter(lines.values()))):
        return lines
    return {number: _text_of(line, f"{path}, line {number},") for number, line in lines.items()}


def _is_record(line: str) -> bool:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(record, dict) and "text" in record


def _text_of(line: str, place: str) -> str:
    expected = 'Each line has to be like {"text": "..."}.'
    try:
        record: Any = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"{place} is not valid JSON ({cause}). {expected}") from None
    text = record.get("text") if isinstance(record, dict) else None
    if not isinstance(text, str):
        raise ValueError(f'{place} has no "text" key with a string. {expected}')
    try:
        text.encode("utf8")
    except UnicodeEncodeError:
        raise ValueError(f"{place} has half of a surrogate pair, which is no character.") from None
    return text
