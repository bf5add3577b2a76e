"""thinc's cost over torchinc's, with the two taking turns in fresh processes.

Usage: python benchmarks/speed.py [CORPUS] [--rounds N] [--only ROW ...] [--beside CHECKOUT ...]

CORPUS is a CoNLL-U file. Without one, the topics in Python's own help are used. Each CHECKOUT is
another version of torchinc, which then takes a turn too.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import _workloads as work
import numpy
from _measure import from_checkout, in_child
from spacy.util import is_package

TOLERANCE = 1e-4
MEDIUM = "en_core_web_md"


class Row(NamedTuple):
    label: str
    goal: float | None
    workload: Callable
    arguments: tuple = ()
    environment: tuple = ()  # For torchinc's side.
    unit: str = "s"


ROWS = {
    "encoder": Row("Encoder `predict`, batches of 256 documents", 4.0, work.encoder),
    "one-thread": Row("The same on one thread", 1.6, work.encoder, (), (("OMP_NUM_THREADS", "1"),)),
    "sentence": Row("The same, one sentence a call", 1.5, work.sentence),
    "new-sentence": Row("The same, on sentences not seen before", None, work.new_sentence),
    "update": Row("Encoder forward, backward and Adam, 32 documents", 2.0, work.encoder_update),
    "ner": Row("`nlp.pipe`, only `ner` enabled", 5.0, work.only, ("ner",)),
    "parser": Row("`nlp.pipe`, only `tok2vec` and `parser`", 2.3, work.only, ("tok2vec", "parser")),
    "pipe": Row("Whole `nlp.pipe`", 2.2, work.pipe),
    "call": Row("Whole `nlp(sentence)`", 1.5, work.call),
    "nlp-update": Row("`nlp.update`, efficiency tagger and parser", 1.8, work.nlp_update),
    "lstm": Row("Two-layer BiLSTM, forward and backward", 1.2, work.bilstm),
    "bow": Row("Bag-of-words textcat, `predict`", 1.0, work.bag_of_words),
    "memory": Row("Extra peak memory, 100,000 tokens", 5.0, work.peak_memory, unit="MB"),
    "bigrams": Row("Bag-of-words textcat with bigrams", 0.9, work.bag_of_words, (2,)),
    "md-encoder": Row(f"`{MEDIUM}`: encoder `predict`", None, work.encoder, (MEDIUM,)),
    "md-pipe": Row(f"`{MEDIUM}`: whole `nlp.pipe`", None, work.pipe, (MEDIUM,)),
    "torch-encoder": Row(
        '`TorchOps("cpu")`: encoder `predict`',
        None,
        work.encoder,
        (),
        (("TORCHINC_DEVICE", "cpu"),),
    ),
    "torch-pipe": Row(
        '`TorchOps("cpu")`: whole `nlp.pipe`', None, work.pipe, (), (("TORCHINC_DEVICE", "cpu"),)
    ),
    "processes": Row("`nlp.pipe(n_process=2)`", None, work.pipe, (work.SMALL, 2)),
    "start-up": Row("Start Python, load the pipeline, tag a sentence", None, work.start_up),
}


def compare(row: Row, corpus: Path | None, rounds: int, beside: list[Path]) -> str:
    if MEDIUM in row.arguments and not is_package(MEDIUM):
        return f"| {row.label} | Not installed | | | | |"
    costs, gains, job = [], [], (row.workload, corpus, *row.arguments)
    for _ in range(rounds):
        theirs, expected = in_child(*job, hooked=False)
        ours, output = in_child(*job, hooked=True, **dict(row.environment))
        numpy.testing.assert_allclose(output, expected, rtol=0, atol=TOLERANCE)
        costs.append((theirs, ours, theirs / ours))
        others = ({**from_checkout(folder), **dict(row.environment)} for folder in beside)
        gains.append([in_child(*job, hooked=True, **other)[0] / ours for other in others])
    theirs, ours, ratio = numpy.median(costs, axis=0)
    spread = f"{min(cost[2] for cost in costs):.2f} to {max(cost[2] for cost in costs):.2f}"
    goal = "" if row.goal is None else f"{row.goal}{'' if ratio >= row.goal else ' (missed)'}"
    amounts = f"{theirs:.4g} {row.unit} | {ours:.4g} {row.unit}"
    gain = "".join(f" {each:.2f} |" for each in numpy.median(gains, axis=0))
    return f"| {row.label} | {amounts} | **{ratio:.2f}** | {spread} | {goal} |{gain}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*ROWS, "flops"], default=[*ROWS, "flops"])
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    if args.corpus is not None and not args.corpus.is_file():
        parser.error(f"there is no file {args.corpus}")
    if not is_package(work.SMALL):
        sys.exit(f"First run: {sys.executable} -m spacy download {work.SMALL}")
    headings = ["Workload", "thinc", "torchinc", "Ratio", "Range", "Goal"]
    headings += [f"Ratio to {folder.name}" for folder in args.beside]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in filter(ROWS.__contains__, args.only):
        print(compare(ROWS[name], args.corpus, args.rounds, args.beside), flush=True)
    if "flops" in args.only:
        rates = in_child(work.arithmetic_rates, args.corpus, hooked=True)
        print("\nGFLOP/s:", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()))


if __name__ == "__main__":
    main()
