"""Show where a spaCy pipeline spends its time."""

import importlib
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._storage import files
from ._environment import add_device, add_precision, choose_device, choose_precision, prepare_spacy
from ._pipeline import add_pipeline, load_pipeline
from ._texts import read_texts


def main(arguments: list[str], parser: ArgumentParser) -> None:
    options = _parse(arguments, parser)
    choose_precision(options.precision, parser)
    prepare_spacy(parser)
    if options.device is not None:
        choose_device(options.device, parser)
    try:
        nlp, texts = _load(options)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    size = options.batch_size or nlp.batch_size
    _annotate(nlp, texts[:size], size, "Warming up")
    from ..profiling import profile

    with profile(nlp, each_node=options.each_node) as report:
        words = _annotate(nlp, texts, size, "Profiling")
    speed = f"{report.wall_time:.2f} s, {words / report.wall_time:,.0f} words a second"
    title = f"{options.pipeline}: {len(texts):,} texts and {words:,} words in {speed}"
    print(f"{title}\n\n{report}", flush=True)
    try:
        if options.html:
            report.to_html(options.html, title=title)
        if options.trace:
            # A run of its own, as recording each of torch's operators would skew the table.
            tracing = importlib.import_module("torch.profiler").profile()
            with tracing, profile(nlp, each_node=options.each_node):
                _annotate(nlp, texts, size, "Tracing")
            _save_trace(tracing, options.trace)
    except OSError as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")


def _parse(arguments: list[str], parser: ArgumentParser) -> Namespace:
    add = parser.add_argument
    add_pipeline(parser)
    add("texts", metavar="TEXTS", type=Path, help='a text to a line, or JSONL with a "text" key')
    add_device(parser)
    add_precision(parser)
    add("--batch-size", metavar="N", type=int, help="texts to a batch (default: the pipeline's)")
    add("--trace", metavar="FILE", type=Path, help="write a Chrome trace, for Perfetto")
    add("--html", metavar="FILE", type=Path, help="write a page with an icicle chart")
    add("--each-node", action="store_true", help="run fused layers one at a time, a row each")
    options = parser.parse_args(arguments)
    if options.batch_size is not None and options.batch_size < 1:
        parser.error(f"--batch-size has to be at least 1, got {options.batch_size}")
    taken = {each.resolve() for each in (options.texts, options.code) if each}
    for output in filter(None, (options.trace, options.html)):
        if output.is_dir():
            parser.error(f"cannot write {output}: it is a folder")
        if not output.parent.is_dir():
            parser.error(f"cannot write {output}: there is no folder {output.parent}")
        if output.resolve() in taken:
            parser.error(
                f"cannot write {output}: TEXTS, --code, --trace and --html need a file each"
            )
        taken.add(output.resolve())
    return options


def _load(options: Namespace) -> tuple[Any, list[str]]:
    texts = read_texts(options.texts)
    nlp = load_pipeline(options)
    for number, text in texts.items():
        if len(text) > nlp.max_length:
            raise ValueError(
                f"{options.texts}, line {number}, has {len(text):,} characters, and the pipeline "
                f"takes at most {nlp.max_length:,}."
            )
    return nlp, list(texts.values())


def _annotate(nlp: Any, texts: list[str], batch_size: int, stage: str) -> int:
    """Run the pipeline, and count the words."""
    docs: Iterable[Any] = nlp.pipe(texts, batch_size=batch_size)
    bar = importlib.import_module("tqdm").tqdm  # It comes with spaCy.
    return sum(map(len, bar(docs, stage, len(texts), leave=False, unit=" texts", delay=2)))


def _save_trace(tracing: Any, path: Path) -> None:
    # torch only logs a failure to write, and can leave half a file.
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "trace.json.gz" if path.suffix == ".gz" else "trace.json")
        tracing.export_chrome_trace(str(draft))
        files.write_bytes(path, draft.read_bytes())
