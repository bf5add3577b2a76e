"""A pipeline exported to ONNX, beside thinc and torchinc, each in fresh processes.

Usage: python benchmarks/exported.py [CORPUS] [--transformer] [--rounds N] [--torch-free PYTHON]
                                     [--beside CHECKOUT]

The pipeline is `en_core_web_sm`, or with --transformer `en_core_web_trf`. thinc imports torch
wherever that is installed, so start-up and memory need the Python of an environment with only
spaCy, onnxruntime, curated-tokenizers and `en_core_web_sm`. CHECKOUT is another version of
torchinc, whose export then takes a turn too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import _exported_workloads as work
import numpy
import spacy
from _measure import from_checkout, in_child, median_seconds
from packaging.requirements import Requirement

START, SIZE = "Start, load and annotate a sentence, s", "Installed, with the pipeline, MB"


def start_up(python: str, code: str, folder: Path) -> float:
    command = [python, "-c", f"{code}('One sentence.')"]
    subprocess.run(command, cwd=folder, check=True)
    return median_seconds(lambda: subprocess.run(command, cwd=folder, check=True))


def installed_megabytes(folder: Path, *names: str) -> float:
    """Of a pipeline's folder, and of spaCy, these packages and all that any of them requires."""
    required = spacy.util.load_meta(folder / "meta.json")["requirements"]
    waiting, sizes = ["spacy", *names, *(Requirement(each).name for each in required)], {}
    while waiting:
        package = distribution(waiting.pop())
        if package.name not in sizes:
            paths = (Path(file.locate()) for file in package.files or ())
            sizes[package.name] = sum(path.stat().st_size for path in paths if path.exists())
            required = map(Requirement, package.requires or ())
            waiting += [
                r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""})
            ]
    own = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return (own + sum(sizes.values())) / 1e6


def export(name: str, folder: Path, **environment: str) -> Path:
    command = [sys.executable, "-m", "torchinc", "export", name, folder]
    options = {"cwd": folder.parent, "env": os.environ | environment, "stdout": subprocess.DEVNULL}
    subprocess.run(command, check=True, **options)
    return folder


def one_round(args: argparse.Namespace, name: str, folders: dict[str, Path]) -> dict[str, dict]:
    """Each column's costs."""
    workload, scratch = work.transformer if args.transformer else work.small, folders["Exported"]
    load, package = f"import spacy; spacy.load({name!r})", spacy.util.get_package_path(name)
    columns = {
        "thinc": in_child(workload, args.corpus, name, hooked=False),
        "torchinc": in_child(workload, args.corpus, name, hooked=True),
    }
    columns["thinc"] |= {
        START: start_up(sys.executable if args.transformer else args.torch_free, load, scratch),
        SIZE: installed_megabytes(package),
    }
    columns["torchinc"] |= {
        START: start_up(sys.executable, f"import torchinc; torchinc.install(); {load}", scratch),
        SIZE: installed_megabytes(package, "torchinc"),
    }
    for threads in 1, 2:
        for label, folder in folders.items():
            job = workload, args.corpus, (folder, threads)
            code = f"import pipeline; pipeline.load(threads={threads})"
            columns[f"{label}, `threads={threads}`"] = {
                **in_child(*job, hooked=False, python=args.torch_free),
                START: start_up(args.torch_free, code, folder),
            }
    columns["Exported, `threads=1`"][SIZE] = installed_megabytes(folders["Exported"])
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=lambda path: Path(path).resolve())
    parser.add_argument("--transformer", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-free", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path)
    args = parser.parse_args()
    name = "en_core_web_trf" if args.transformer else "en_core_web_sm"
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"Exported": export(name, Path(scratch, "ours"))}
        if args.beside:
            theirs = export(name, Path(scratch, "theirs"), **from_checkout(args.beside))
            folders[f"By {args.beside.name}"] = theirs
        rounds = [one_round(args, name, folders) for _ in range(args.rounds)]
    print(f"| | {' | '.join(rounds[0])} |\n|---{'|---' * len(rounds[0])}|")
    for row in rounds[0]["thinc"]:
        costs = [[column.get(row, numpy.nan) for column in each.values()] for each in rounds]
        theirs, *others = numpy.median(costs, axis=0)
        cells = [f"{cost:.4g} (**{theirs / cost:.2f}**)" if cost > 0 else "" for cost in others]
        print(f"| {row} | {theirs:.4g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
