"""Show a spaCy pipeline's layers as a table, and draw them."""

from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from ._environment import choose_precision, prepare_spacy
from ._pipeline import add_pipeline, load_pipeline


def main(arguments: list[str], parser: ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--html", metavar="FILE", type=Path, help="write a page with a picture")
    options = parser.parse_args(arguments)
    choose_precision(None, parser)
    prepare_spacy(parser)
    from ..inspection import summary

    try:
        nlp = load_pipeline(options)
        # A call shows what its input keeps from being fused. An untrained pipeline can't make one.
        with suppress(KeyError, ValueError):
            nlp("One sentence.")
        found = summary(nlp)
        print(found, flush=True)
        if options.html:
            found.to_html(options.html, title=options.pipeline)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
