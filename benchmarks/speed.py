"""Time a pretrained spaCy pipeline on thinc and on torchinc, taking turns in fresh processes.

Usage: python benchmarks/speed.py [CORPUS] [--pipeline NAME] [--rounds N] [--only WORKLOAD ...]

CORPUS is a CoNLL-U file. Without one, the topics in Python's own help are used.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy

WORKLOADS = {
    "encoder": "Encoder `predict`, batches of 256 documents",
    "sentence": "Encoder `predict`, one sentence a call",
    "update": "Encoder forward, backward and Adam, batches of 32 documents",
    "pipe": "Whole `nlp.pipe`",
}
REPEATS = 3
TOLERANCE = 1e-4


def read_documents(corpus: Path | None) -> list[list[str]]:
    """Each document's sentences."""
    if corpus is None:
        from pydoc_data.topics import topics

        paragraphs = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
        return [text.split(". ") for text in paragraphs if len(text) > 250][:400]
    documents: list[list[str]] = [[]]
    for line in corpus.read_text("utf-8-sig").splitlines():
        if line.startswith("# newdoc"):
            documents.append([])
        elif line.startswith("# text = "):
            documents[-1].append(line.removeprefix("# text = "))
    if not any(documents):
        sys.exit(f"{corpus} has no '# text = ' lines. Is it a CoNLL-U file?")
    return [sentences for sentences in documents if sentences]


def measure(workload: str, pipeline: str, corpus: Path | None) -> tuple[float, numpy.ndarray]:
    """In this process: the median seconds for a pass over the corpus, and the warm-up's output."""
    import spacy
    from spacy.util import minibatch
    from thinc.api import Adam, set_dropout_rate

    nlp, documents = spacy.load(pipeline), read_documents(corpus)
    encoder, optimizer = nlp.get_pipe("tok2vec").model, Adam(1e-6)
    set_dropout_rate(encoder, 0.0)  # The two draw different masks, and could not be compared.
    texts = [" ".join(sentences) for sentences in documents]
    if workload == "sentence":
        texts = [sentence for sentences in documents for sentence in sentences][:1000]
    size = {"sentence": 1, "update": 32}.get(workload, 256)
    batches = list(minibatch(map(nlp.make_doc, texts), size))

    def one_pass() -> list[numpy.ndarray]:
        if workload == "pipe":
            return [doc.tensor for doc in nlp.pipe(texts)]
        if workload != "update":
            return [Y for batch in batches for Y in encoder.predict(batch)]
        outputs = []
        for batch in batches:
            Ys, backprop = encoder.begin_update(batch)
            backprop(Ys)
            encoder.finish_update(optimizer)
            outputs = outputs or Ys  # Later batches depend on how rounding has steered Adam.
        return outputs

    output, seconds = numpy.concatenate(one_pass()), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        one_pass()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), output


def measure_in_child(workload: str, hooked: bool) -> tuple[float, numpy.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        command = [sys.executable, *sys.argv, "--child", workload, str(result)]
        subprocess.run(command, env={**os.environ, "TORCHINC": str(int(hooked))}, check=True)
        return pickle.loads(result.read_bytes())


def compare(workload: str, rounds: int) -> str:
    times = []
    for _ in range(rounds):
        theirs, expected = measure_in_child(workload, hooked=False)
        ours, output = measure_in_child(workload, hooked=True)
        numpy.testing.assert_allclose(output, expected, rtol=0, atol=TOLERANCE)
        times.append((theirs, ours, theirs / ours))
    theirs, ours, ratio = numpy.median(times, axis=0)
    spread = f"{min(t[2] for t in times):.2f} to {max(t[2] for t in times):.2f}"
    return f"| {WORKLOADS[workload]} | {theirs:.3f} | {ours:.3f} | **{ratio:.2f}** | {spread} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--pipeline", default="en_core_web_sm")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        workload, result = args.child
        Path(result).write_bytes(pickle.dumps(measure(workload, args.pipeline, args.corpus)))
        return
    print("| Workload | thinc (s) | torchinc (s) | Speed-up | Range |\n|---|---|---|---|---|")
    for workload in args.only:
        print(compare(workload, args.rounds), flush=True)


if __name__ == "__main__":
    main()
