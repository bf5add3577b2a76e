"""thinc's cost over torchinc's on transformer pipelines, taking turns in fresh processes.

Usage: python benchmarks/transformer_speed.py [CORPUS] [--rounds N] [--only ROW ...]
                                              [--documents N] [--beside CHECKOUT]

It needs en_core_web_trf with spacy-curated-transformers, and spacy-transformers, which downloads
DistilBERT. CORPUS is a CoNLL-U file. Without one, the topics in Python's own help are used. All of
it takes thinc some minutes a row, and --documents takes an evenly spaced sample. CHECKOUT is
another version of torchinc, which then takes a turn too.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import _transformer_workloads as work
import numpy
import torch
from _corpus import read_documents
from _measure import from_checkout, in_child
from _transformer_workloads import DISTILBERT, TRF

from torchinc.kernels import hardware

LEAST_AGREEMENT = 0.9995  # In float32. One token may differ in a sample of any size.


class Row(NamedTuple):
    label: str
    goal: float | None
    workload: Callable
    pipeline: str = TRF
    precision: str = "float32"  # For torchinc's side.
    unit: str = "s"
    documents: int | None = None  # Whatever --documents says.

    def job(self, corpus: Path | None, documents: int | None) -> tuple:
        sample = work.sample(read_documents(corpus), self.documents or documents)
        return self.workload, sample, self.pipeline


_PIPE, _MEMORY = "`nlp.pipe` on documents", "extra peak memory, 64 documents"
ROWS = {
    "documents": Row(
        f"`{TRF}`: {_PIPE}", 3.5 if hardware.prefers_onednn() else 2, work.on_documents
    ),
    "sentences": Row(f"`{TRF}`: `nlp.pipe` on sentences", 3, work.on_sentences),
    "bfloat16": Row(f"`{TRF}`: {_PIPE}, in bfloat16", 4, work.on_documents, precision="bfloat16"),
    "memory": Row(f"`{TRF}`: {_MEMORY}", 3, work.peak_memory, unit="MB", documents=64),
    "call": Row(f"`{TRF}`: one sentence a call", 1, work.one_sentence_a_call),
    "long": Row(f"`{TRF}`: one long document", 1, work.one_long_document),
    "distilbert": Row(f"DistilBERT: {_PIPE}", 2, work.on_documents, DISTILBERT),
    "distilbert-memory": Row(
        f"DistilBERT: {_MEMORY}", None, work.peak_memory, DISTILBERT, unit="MB", documents=64
    ),
    "update": Row("DistilBERT: `nlp.update`", 1.8, work.update, DISTILBERT),
}


def agreement(row: Row, theirs: numpy.ndarray | None, ours: numpy.ndarray | None) -> str:
    """The share of tokens with the same tag, head, label and entity."""
    if theirs is None or ours is None:
        return ""
    same = (theirs == ours).all(axis=1)
    if row.precision == "float32" and same.mean() < LEAST_AGREEMENT and (~same).sum() > 1:
        raise AssertionError(f"{row.label}: {(~same).sum()} of {len(same)} tokens differ.")
    return f"{same.mean():.2%} of {len(same):,}"


def compare(row: Row, args: argparse.Namespace) -> str:
    if not work.is_installed(row.pipeline):
        return f"| {row.label} | Not installed | | | | | |"
    if row.precision == "bfloat16" and not hardware.has_fast_bfloat16(torch.device("cpu")):
        return f"| {row.label} | This CPU has no fast bfloat16 | | | | | |"
    costs, gains, job = [], [], row.job(args.corpus, args.documents)
    for _ in range(args.rounds):
        theirs, expected = in_child(*job, hooked=False)
        ours, output = in_child(*job, hooked=True, TORCHINC_PRECISION=row.precision)
        same = agreement(row, expected, output)
        costs.append((theirs, ours, theirs / ours))
        if args.beside:
            settings = {**from_checkout(args.beside), "TORCHINC_PRECISION": row.precision}
            gains.append(in_child(*job, hooked=True, **settings)[0] / ours)
    (theirs, ours, ratio), ratios = numpy.median(costs, axis=0), [cost[2] for cost in costs]
    cells = [row.label, f"{theirs:.4g} {row.unit}", f"{ours:.4g} {row.unit}", f"**{ratio:.2f}**"]
    cells.append(f"{min(ratios):.2f} to {max(ratios):.2f}")
    cells.append("" if row.goal is None else f"{row.goal}{' (missed)' * int(ratio < row.goal)}")
    cells += [same, f"{numpy.median(gains):.2f}"] if gains else [same]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--documents", type=int, help="default: all")
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path)
    args = parser.parse_args()
    if args.corpus is not None and not args.corpus.is_file():
        parser.error(f"there is no file {args.corpus}")
    if args.rounds < 1 or (args.documents is not None and args.documents < 1):
        parser.error("--rounds and --documents have to be at least 1")
    headings = ["Workload", "thinc", "torchinc", "Ratio", "Range", "Goal", "Same tokens"]
    headings += [f"Ratio to {args.beside.name}"] if args.beside else []
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in args.only:
        print(compare(ROWS[name], args), flush=True)


if __name__ == "__main__":
    main()
