"""Write a spaCy pipeline as ONNX files, which run without torch."""

import importlib
import importlib.util
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._environment import choose_precision, prepare_spacy
from ._texts import read_texts

_NEEDED = "onnx", "onnxscript", "onnxruntime"
_SAMPLES = (
    "One.",
    "Maria Keller left Northern Lights Ltd. in Oslo on 3 May 2021, and   never wrote.",
)


def main(arguments: list[str], parser: ArgumentParser) -> None:
    options = _parse(arguments, parser)
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        parser.error(f"this command needs {', '.join(missing)}: pip install 'torchinc[export]'")
    # What is exported, and so what it is compared with, is float32 on the CPU.
    os.environ.pop("TORCHINC_DEVICE", None)
    choose_precision("float32", parser)
    prepare_spacy(parser)
    from .._spacy.export import folder

    target = options.folder.resolve()
    try:
        folder.check_target(target)
        texts = options.texts and list(read_texts(options.texts).values())
        nlp = _load(options)
        comparison = folder.export(nlp, target, texts or _sample_texts(nlp), _say)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    print(*comparison.report(), sep="\n")
    name = shlex.quote(str(options.folder))
    print(f"Wrote {name}. Import its pipeline.py, or give that as --code, and spaCy loads it.")


def _parse(arguments: list[str], parser: ArgumentParser) -> Namespace:
    add = parser.add_argument
    add("pipeline", metavar="PIPELINE", help="a pipeline's package name or folder")
    add("folder", metavar="FOLDER", type=Path, help="a new or empty folder, or an earlier export")
    add("--texts", metavar="FILE", type=Path, help="your texts to compare on: lines, or JSONL")
    add("--exclude", metavar="NAME", nargs="+", action="extend", default=[], help="leave these out")
    add("--code", metavar="FILE", type=Path, help="Python to import first, as in `spacy train`")
    return parser.parse_args(arguments)


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def _load(options: Namespace) -> Any:
    import spacy

    if options.code:
        spacy.util.import_file("python_code", options.code)
    _say(f"Loading {options.pipeline}")
    nlp = spacy.load(options.pipeline, exclude=options.exclude)
    # spaCy passes over names that it doesn't know, and leaves no trace of those that it does.
    known = spacy.util.load_config(nlp.path / "config.cfg")["nlp"]["pipeline"]
    if unknown := [name for name in options.exclude if name not in known]:
        raise ValueError(f"There is no component '{unknown[0]}'. There are: {', '.join(known)}.")
    return nlp


def _sample_texts(nlp: Any) -> list[str]:
    """With spaCy's example sentences for the language, where it has some."""
    sentences = list(_SAMPLES)
    with suppress(ImportError):
        sentences += importlib.import_module(f"spacy.lang.{nlp.lang}.examples").sentences
    return [*sentences, " ".join(sentences)]
