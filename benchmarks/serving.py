"""Two gunicorn workers on two cores: requests a second, p99 latency and memory, beside thinc.

Usage: python benchmarks/serving.py [CORPUS] [--requests N] [--rounds N] [--long-run N]
                                    [--beside CHECKOUT]

It needs Linux and gunicorn. The master loads `en_core_web_sm` and warms it up before it forks.
Four clients on loopback each send their next request as soon as the last is answered. CHECKOUT is
another version of torchinc, which then takes a turn too.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy
from _corpus import read_sentences, read_texts
from _measure import from_checkout, resident_megabytes

LIBRARIES = "thinc", "torchinc"
WORKERS, CLIENTS = 2, 4


class Answer(NamedTuple):
    seconds: float
    annotations: list
    library: str
    pid: int
    megabytes: float


def make_app() -> Callable:
    import spacy
    import thinc

    nlp = spacy.load("en_core_web_sm")
    nlp("Warm up before the fork. " * 100)

    def app(environ: dict, start_response: Callable) -> list[bytes]:
        doc = nlp(environ["wsgi.input"].read().decode())
        annotations = [(t.tag_, t.head.i, t.dep_, t.ent_type_) for t in doc]
        megabytes = resident_megabytes() if environ["PATH_INFO"] == "/memory" else 0
        start_response("200 OK", [])
        return [json.dumps([annotations, thinc.__name__, os.getpid(), megabytes]).encode()]

    return app


def ask(port: int, path: str, text: str) -> Answer:
    start = time.perf_counter()
    connection = HTTPConnection("127.0.0.1", port, timeout=300)
    connection.request("POST", path, text.encode())
    body = connection.getresponse().read()
    connection.close()
    return Answer(time.perf_counter() - start, *json.loads(body))


def load(port: int, texts: list[str], count: int, path: str = "/") -> list[Answer]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(partial(ask, port, path), islice(cycle(texts), count)))


@contextmanager
def serving(library: str, **environment: str) -> Iterator[int]:
    """Gives the port, once both workers have answered."""
    cores = sorted(os.sched_getaffinity(0))[:WORKERS]
    environment.update(TORCHINC=str(int(library == "torchinc")), TORCHINC_DEVICE="")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers {WORKERS} --log-level error --bind fd://{listener.fileno()}"
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options.split(), "serving:make_app()"],
            cwd=Path(__file__).parent,
            env={**os.environ, **environment},
            pass_fds=[listener.fileno()],
            preexec_fn=partial(os.sched_setaffinity, 0, cores),
        )
        port = listener.getsockname()[1]
    try:
        workers: set[int] = set()
        while len(workers) < WORKERS:
            for answer in load(port, ["Are you there?"], 20):
                if answer.library != library:
                    sys.exit(f"The server runs on {answer.library}, not on {library}.")
                workers.add(answer.pid)
        yield port
    finally:
        server.terminate()
        server.wait()


def speed(port: int, texts: list[str], count: int) -> tuple[float, float, list]:
    """Requests a second, the 99th percentile in milliseconds, and the annotations."""
    load(port, texts, count // 5)
    start = time.perf_counter()
    answers = load(port, texts, count)
    rate = count / (time.perf_counter() - start)
    p99 = statistics.quantiles([each.seconds for each in answers], n=100, method="inclusive")[-1]
    return rate, p99 * 1000, [each.annotations for each in answers]


def print_speed(
    workloads: dict[str, list[str]], count: int, rounds: int, beside: Path | None
) -> None:
    servers = [partial(serving, library) for library in LIBRARIES]
    headings = ["Two workers", *LIBRARIES, "Ratio", "Range"]
    if beside:
        servers.append(partial(serving, "torchinc", **from_checkout(beside)))
        headings.append(f"Ratio to {beside.name}")
    runs: dict[tuple[str, Callable], list] = {}
    for server in servers * rounds:
        with server() as port:
            for name, texts in workloads.items():
                runs.setdefault((name, server), []).append(speed(port, texts, count))
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in workloads:
        theirs, ours, *others = (runs[name, server] for server in servers)
        if any(run[2] != theirs[0][2] for run in ours):
            sys.exit(f"{name}: the two libraries' annotations differ.")
        # Each ratio is thinc's cost over ours, so a rate's is the other way up.
        for column, (unit, power) in enumerate((("requests a second", -1), ("p99 in ms", 1))):
            sides = numpy.array([[run[column] for run in side] for side in (theirs, ours, *others)])
            ratios = (sides / sides[1]) ** power
            ratio, _, *gains = numpy.median(ratios, axis=1)
            cells = [f"{name}, {unit}", *(f"{each:.1f}" for each in numpy.median(sides[:2], 1))]
            cells += f"**{ratio:.2f}**", f"{ratios[0].min():.2f} to {ratios[0].max():.2f}"
            print(f"| {' | '.join([*cells, *(f'{gain:.2f}' for gain in gains)])} |", flush=True)


def print_memory(texts: list[str], count: int) -> None:
    marks = [count * percent // 100 for percent in (5, 25, 50, 75, 100)]
    print(f"\n| A worker's peak MB by request | {' | '.join(f'{mark:,}' for mark in marks)} |")
    print("|---" * (len(marks) + 1) + "|", flush=True)
    for library in LIBRARIES:
        with serving(library) as port:
            answers = load(port, texts, count, "/memory")
        if len({each.pid for each in answers}) > WORKERS:
            sys.exit(f"A worker on {library} was replaced, which would hide a leak.")
        peaks = (max(each.megabytes for each in answers[:mark]) for mark in marks)
        print(f"| {library} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="?", type=Path, help="a CoNLL-U file")
    parser.add_argument("--requests", type=int, default=1000, help="timed, for each row and round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long-run", type=int, default=20_000, help="requests, for memory")
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path)
    options = parser.parse_args()
    if min(options.requests, options.long_run) < 20 or options.rounds < 1:
        parser.error("it takes at least 20 requests and one round")
    sentences, documents = read_sentences(options.corpus), read_texts(options.corpus)
    workloads = {"One sentence": sentences, "One document": documents}
    print_speed(workloads, options.requests, options.rounds, options.beside)
    # A document for every nine sentences, so that inputs of all sizes come up from the start.
    mixed = [
        document if index % 10 == 0 else sentence
        for index, (sentence, document) in enumerate(zip(sentences, cycle(documents)))
    ]
    print_memory(mixed, options.long_run)


if __name__ == "__main__":
    main()
