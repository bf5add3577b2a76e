"""Jobs that share two cores, with torchinc's default threads, with one, with two, and on thinc.

Usage: python benchmarks/sharing.py [CORPUS] [--rounds N] [--only WORKLOAD ...]

It needs Linux, and about 8 GB of memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from _corpus import read_texts

GOAL = 1.25
SETTINGS = {
    "thinc": {"TORCHINC": "0"},
    "One thread": {"TORCHINC": "1", "OMP_NUM_THREADS": "1"},
    "Two threads": {"TORCHINC": "1", "OMP_NUM_THREADS": "2"},
    "Default": {"TORCHINC": "1"},
}
# How many processes, and how many Python threads in each.
CROWDS = {"1 job": (1, 1), "3 jobs": (3, 1), "6 jobs": (6, 1), "8 request threads": (1, 8)}
WORKLOADS = {"annotate": "`nlp(text)`", "train": "Training the encoder", "module": "A torch module"}
TASKS = 24  # In each run, divided among the processes.


def tasks(corpus: Path | None) -> dict[str, Callable[[int], object]]:
    import numpy
    import spacy
    import torch
    from thinc import api

    nlp, words = spacy.load("en_core_web_sm"), " ".join(read_texts(corpus)).split()
    texts = [" ".join(words[start : start + 500]) for start in range(0, 500 * TASKS, 500)]
    docs, encoder = list(map(nlp.make_doc, texts)), nlp.get_pipe("tok2vec").model.copy()
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    module = api.PyTorchWrapper(torch.nn.TransformerEncoder(layer, 4).eval())
    X, optimizer = numpy.ones((2, 32, 128), "float32"), api.Adam(1e-6)

    def train(task: int) -> None:
        Ys, backprop = encoder.begin_update([docs[task]])
        backprop(Ys)
        encoder.finish_update(optimizer)

    return {
        "annotate": lambda task: nlp(texts[task]),
        "train": train,
        "module": lambda task: [module.predict(X) for _ in range(16)],
    }


def serve(corpus: Path | None) -> None:
    """A job. It runs what each line of its input asks for, and answers with an empty line."""
    work = tasks(corpus)
    for line in sys.stdin:
        name, count, threads = line.split()
        with ThreadPoolExecutor(int(threads)) as pool:
            list((pool.map if int(threads) > 1 else map)(work[name], range(int(count))))
        print(flush=True)


def seconds(jobs: list[subprocess.Popen], workload: str, threads: int) -> float:
    start = time.perf_counter()
    for job in jobs:
        print(workload, TASKS // len(jobs), threads, file=job.stdin, flush=True)
    if not all(job.stdout.readline() for job in jobs):
        sys.exit("A job has failed.")
    return time.perf_counter() - start


def row(pools: dict[str, list], workload: str, crowd: str, rounds: int) -> str:
    processes, threads = CROWDS[crowd]
    turns = [
        [seconds(pool[:processes], workload, threads) for pool in pools.values()]
        for _ in range(rounds)
    ]
    theirs, one, two, default = medians = [statistics.median(each) for each in zip(*turns)]
    excess = default / min(one, two)
    verdict = f"**{excess:.2f}**{'' if excess <= GOAL else ' (missed)'}"
    times = " | ".join(f"{each:.2f}" for each in medians)
    return f"| {WORKLOADS[workload]}, {crowd} | {times} | {verdict} | **{theirs / default:.2f}** |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.corpus)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    unset = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    command = [sys.executable, *sys.argv, "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as running:
        pools = {}
        for setting, variables in SETTINGS.items():
            jobs = (subprocess.Popen(command, env=unset | variables, **pipes) for _ in range(6))
            pools[setting] = list(map(running.enter_context, jobs))
            for workload in args.only:  # To warm up.
                seconds(pools[setting], workload, 1)
        headings = "Seconds", *SETTINGS, "Default over the better", "thinc over default"
        print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        for workload in args.only:
            for crowd in CROWDS:
                if workload != "train" or CROWDS[crowd][1] == 1:
                    print(row(pools, workload, crowd, args.rounds), flush=True)


if __name__ == "__main__":
    main()
