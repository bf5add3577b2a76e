"""The arguments that name a spaCy pipeline, and loading it."""

import importlib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any


def add_pipeline(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("pipeline", metavar="PIPELINE", help="a pipeline's package name or folder")
    add("--code", metavar="FILE", type=Path, help="Python to import first, as in `spacy train`")


def load_pipeline(options: Namespace, **settings: Any) -> Any:
    """`spacy.load`, after any `--code`. A bad path is an OSError or a ValueError."""
    spacy = importlib.import_module("spacy")
    if code := options.code:
        if not (code.is_file() and code.suffix == ".py"):
            raise ValueError(f"--code takes a .py file, and {code} is not one.")
        spacy.util.import_file("python_code", code)
    return spacy.load(options.pipeline, **settings)
