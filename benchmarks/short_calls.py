"""Calls on a sentence or a few, on text that the process has not seen before, beside thinc.

Usage: python benchmarks/short_calls.py [CORPUS] [--only ROW ...] [--beside CHECKOUT ...]

Each library has a process for each row and round. They take turns at every 32 texts, so a machine
whose speed drifts slows them alike. Each CHECKOUT is another version of torchinc.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from _corpus import read_sentences, read_texts
from _measure import child, from_checkout

TEXTS_PER_TURN, TURNS_TO_WARM_UP = 32, 2
COMPONENTS = "tok2vec", "tagger", "parser", "ner"
Turn = tuple[dict[str, float], list]  # Seconds by label, and the annotated Docs.


@cache
def pipeline(*enabled: str) -> Any:
    import spacy

    return spacy.load("en_core_web_sm", **({"enable": enabled} if enabled else {}))


def timed(label: str, work: Callable[[], list]) -> Turn:
    start, docs = time.perf_counter(), work()
    return {label: time.perf_counter() - start}, docs


def whole(texts: list[str]) -> Turn:
    return timed("Whole `nlp(sentence)`", lambda: list(map(pipeline(), texts)))


def tagging(texts: list[str]) -> Turn:
    nlp = pipeline("tok2vec", "tagger")
    return timed("The same with only `tok2vec` and `tagger`", lambda: list(map(nlp, texts)))


def few(texts: list[str]) -> Turn:
    label = "Whole `nlp.pipe`, 16 sentences to a batch"
    return timed(label, lambda: list(pipeline().pipe(texts, batch_size=16)))


def parsing(texts: list[str]) -> Turn:
    docs, parser = list(pipeline("tok2vec").pipe(texts)), pipeline().get_pipe("parser")
    seconds, states = timed("The parser's `predict`, 32 documents", lambda: parser.predict(docs))
    parser.set_annotations(docs, states)
    return seconds, docs


def each_component(texts: list[str]) -> Turn:
    """Between the others, which empty the caches."""
    seconds, docs = Counter[str](), list(map(pipeline().make_doc, texts))
    for doc in docs:
        for name, component in pipeline().pipeline:
            start = time.perf_counter()
            component(doc)
            seconds[name] += time.perf_counter() - start
    return {f"`{name}` within `nlp(sentence)`": seconds[name] for name in COMPONENTS}, docs


class Row(NamedTuple):
    workload: Callable[[list[str]], Turn]
    read: Callable[[Path | None], list[str]] = read_sentences
    baseline: tuple = ()  # torchinc's environment, if that takes thinc's place.


ROWS = {
    "whole": Row(whole),
    "tagging": Row(tagging),
    "few": Row(few),
    "parsing": Row(parsing, read_texts, (("TORCHINC_PARSER", "0"),)),
    "components": Row(each_component),
}


def take_turn(name: str, texts: list[str]) -> tuple[dict[str, float], numpy.ndarray]:
    seconds, docs = ROWS[name].workload(texts)
    attributes = "TAG", "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"
    return seconds, numpy.concatenate([doc.to_array(attributes) for doc in docs])


def one_round(name: str, texts: list[str], beside: list[Path]) -> list[Counter[str]]:
    """Microseconds a text by label: for the baseline, for us, and for each other checkout."""
    baseline = dict(ROWS[name].baseline)
    sides = [{"hooked": bool(baseline), **baseline}, {"hooked": True}]
    sides += [{"hooked": True, **from_checkout(folder)} for folder in beside]
    turns = [texts[i : i + TEXTS_PER_TURN] for i in range(0, len(texts), TEXTS_PER_TURN)]
    turns = turns[-TURNS_TO_WARM_UP:] + turns[:-TURNS_TO_WARM_UP]
    totals, count = [Counter[str]() for _ in sides], sum(map(len, turns[TURNS_TO_WARM_UP:]))
    with ExitStack() as stack:
        calls = [stack.enter_context(child(**side)) for side in sides]
        for index, turn in enumerate(turns):
            costs, annotations = zip(*(call(take_turn, name, turn) for call in calls))
            numpy.testing.assert_array_equal(annotations[1], annotations[0])
            for total, seconds in zip(totals, costs if index >= TURNS_TO_WARM_UP else ()):
                total.update({label: 1e6 * each / count for label, each in seconds.items()})
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--texts", type=int, default=1024, help="of which the last 64 warm up")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    headings = ["For each text", "thinc µs", "torchinc µs", "Ratio", "Range"]
    headings += [f"Ratio to {folder.name}" for folder in args.beside]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in args.only:
        texts = ROWS[name].read(args.corpus)[: args.texts]
        rounds = [one_round(name, texts, args.beside) for _ in range(args.rounds)]
        for label in rounds[0][0]:
            costs = numpy.array([[side[label] for side in each] for each in rounds])
            ratios = costs / costs[:, 1:2]
            theirs, ours = numpy.median(costs, axis=0)[:2]
            ratio, _, *gains = numpy.median(ratios, axis=0)
            spread = f"{ratios[:, 0].min():.2f} to {ratios[:, 0].max():.2f}"
            cells = [label, f"{theirs:,.0f}", f"{ours:,.0f}", f"**{ratio:.2f}**", spread]
            print(f"| {' | '.join([*cells, *(f'{gain:.2f}' for gain in gains)])} |", flush=True)


if __name__ == "__main__":
    main()
