"""`en_core_web_sm` exported to ONNX, beside thinc and torchinc, each in fresh processes.

Usage: python benchmarks/exported.py [CORPUS] [--rounds N] [--torch-free PYTHON]

thinc imports torch wherever that is installed. So the start-up row for thinc and for the export
needs the Python of an environment with only spaCy, onnxruntime and the pipeline.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import _workloads as work
import numpy
import spacy
from _corpus import read_sentences, read_texts
from _measure import in_child, median_seconds
from packaging.requirements import Requirement

LABELS = {
    "call": "Whole `nlp(sentence)`, 500 sentences",
    "pipe": "Whole `nlp.pipe`",
    "sentence": "Encoder, 500 sentences, one a call",
    "encoder": "Encoder, batches of 256 documents",
}


def seconds(corpus: Path | None, folder: Path | None, threads: int) -> dict[str, float]:
    if folder is None:
        nlp = spacy.load(work.SMALL)
    else:
        sys.path.insert(0, str(folder))
        nlp = __import__("pipeline").load(folder, threads=threads)
    texts, sentences = read_texts(corpus), read_sentences(corpus)[:500]
    encode = nlp.get_pipe("tok2vec").model.predict
    batches = list(spacy.util.minibatch(map(nlp.make_doc, texts), 256))
    singles = [[nlp.make_doc(text)] for text in sentences]
    passes = {
        "call": lambda: list(map(nlp, sentences)),
        "pipe": lambda: list(nlp.pipe(texts)),
        "sentence": lambda: list(map(encode, singles)),
        "encoder": lambda: list(map(encode, batches)),
    }
    passes["call"]()
    return {name: median_seconds(one_pass) for name, one_pass in passes.items()}


def start_up(python: str, code: str, folder: Path) -> float:
    command = [python, "-c", f"{code}('One sentence.')"]
    subprocess.run(command, cwd=folder, check=True)
    return median_seconds(lambda: subprocess.run(command, cwd=folder, check=True))


def megabytes(*names: str) -> float:
    """Of these packages and all that they require."""
    waiting, sizes = list(names), {}
    while waiting:
        package = distribution(waiting.pop())
        if package.name not in sizes:
            paths = (Path(file.locate()) for file in package.files or ())
            sizes[package.name] = sum(path.stat().st_size for path in paths if path.exists())
            required = map(Requirement, package.requires or ())
            waiting += [
                r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""})
            ]
    return sum(sizes.values()) / 1e6


def folder_megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-free", metavar="PYTHON", default=sys.executable)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "exported")
        command = [sys.executable, "-m", "torchinc", "export", work.SMALL, folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        sides = [(None, 1, False), (None, 1, True), (folder, 1, False), (folder, 2, False)]
        rounds = [
            [in_child(seconds, args.corpus, *side[:2], hooked=side[2]) for side in sides]
            for _ in range(args.rounds)
        ]
        print("| | thinc | torchinc | Exported | Exported, `threads=2` |\n|---|---|---|---|---|")
        for name, label in LABELS.items():
            costs = numpy.median([[side[name] for side in each] for each in rounds], axis=0)
            cells = [f"{cost:.3g} s (**{costs[0] / cost:.2f}**)" for cost in costs[1:]]
            print(f"| {label} | {costs[0]:.3g} s | {' | '.join(cells)} |")
        original = f"import spacy; spacy.load({work.SMALL!r})"
        starts = [
            start_up(args.torch_free, original, folder),
            start_up(sys.executable, f"import torchinc; torchinc.install(); {original}", folder),
            start_up(args.torch_free, "import pipeline; pipeline.load()", folder),
        ]
        print(f"| Start, load and tag a sentence | {' | '.join(f'{s:.2f} s' for s in starts)} | |")
        model = folder_megabytes(spacy.util.get_package_path(work.SMALL))
        sizes = [
            megabytes("spacy") + model,
            megabytes("spacy", "torchinc") + model,
            megabytes("spacy", "onnxruntime") + folder_megabytes(folder),
        ]
        print(f"| Installed, with the pipeline | {' | '.join(f'{s:.0f} MB' for s in sizes)} | |")


if __name__ == "__main__":
    main()
