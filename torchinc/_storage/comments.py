"""Finding comments after the values of a config file.

The format has none: `x = false  # why` is read as a string, which is true. Yet a value needs no
quotes to be a string, and `C#` or `${paths.root}/*.spacy` is meant as one.
"""

import configparser
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from confection import VARIABLE_RE

_STRING_OR_COMMENT = re.compile(
    r"""("(?:[^"\\]|\\.)*")
    | (?: [\#;] | (?<![\w}]) /[/*] | /[/*](?=\s) | (?<=[ae]lse|[Tt]rue|null|None) /[/*] ) .*""",
    re.VERBOSE,
)
_READS_AS_COMMENT = re.compile(r"\#\s|\s(?:;|//|/\*)\s|\s[\#;]$")
_LIST_OF_NUMBERS = re.compile(r"[-+.\d]+(?:;[-+.\d]+)+")


class Comment(NamedTuple):
    section: str
    key: str
    value: str
    is_certain: bool  # If not, the value is a string with or without it.


def find_comments(text: str, source: str, overrides: Mapping[str, Any]) -> Iterator[Comment]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(text, source)  # The error for a name given twice has the file's name.
    except configparser.ParsingError:  # confection words these.
        return
    values = {(section, key): raw for section in parser for key, raw in parser[section].items()}
    for (section, key), value in values.items():
        bare = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", value).strip()
        if bare == value or _LIST_OF_NUMBERS.fullmatch(value):
            continue
        looks_like_one = bool(_READS_AS_COMMENT.search(value))
        if _is_literal(bare):
            if looks_like_one or not _names_a_string(bare, section, values, overrides):
                yield Comment(section, key, value, is_certain=True)
        elif looks_like_one:
            yield Comment(section, key, value, is_certain=False)


def _is_literal(text: str) -> bool:
    try:
        json.loads(VARIABLE_RE.sub("0", text))
    except (ValueError, RecursionError):
        return text in ("True", "False", "None")
    return True


def _names_a_string(
    text: str, section: str, values: Mapping[tuple[str, str], str], overrides: Mapping[str, Any]
) -> bool:
    """Whether the text is a variable whose value is a string, which `#part` may well follow."""
    for _ in range(configparser.MAX_INTERPOLATION_DEPTH):
        if not VARIABLE_RE.fullmatch(text):
            break
        owner, _dot, key = text[2:-1].replace(":", ".").rpartition(".")
        section = owner or section
        if f"{section}.{key}" in overrides:
            return isinstance(overrides[f"{section}.{key}"], str)
        text = values.get((section, key), "{}")
        if text.startswith('"') or not _is_literal(text):
            return True
    return False
