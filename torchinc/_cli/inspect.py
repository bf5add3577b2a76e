"""Show a spaCy pipeline's layers as a table, and draw them."""

import importlib
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from ._environment import choose_precision, prepare_spacy


def main(arguments: list[str], parser: ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="PIPELINE", help="a pipeline's package name or folder")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write a page with a picture")
    parser.add_argument("--code", metavar="FILE", type=Path, help="Python to import first")
    options = parser.parse_args(arguments)
    choose_precision(None, parser)
    prepare_spacy(parser)
    from ..inspection import summary

    spacy = importlib.import_module("spacy")
    try:
        if options.code:
            spacy.util.import_file("python_code", options.code)
        nlp = spacy.load(options.pipeline)
        # A call shows what its input keeps from being fused. An untrained pipeline can't make one.
        with suppress(KeyError, ValueError):
            nlp("One sentence.")
        found = summary(nlp)
        print(found, flush=True)
        if options.html:
            found.to_html(options.html, title=options.pipeline)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
