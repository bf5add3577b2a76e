"""Train spaCy's default efficiency tagger and parser on thinc and on torchinc, and score both.

Usage: python benchmarks/accuracy.py TRAIN.conllu TEST.conllu [--seeds N] [--steps N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def spacy(*arguments: object, hooked: bool = False) -> None:
    command = [sys.executable, "-m", "spacy", *map(str, arguments)]
    env = {**os.environ, "TORCHINC": str(int(hooked))}
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)


def project_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    return parser


def make_project(folder: Path, args: argparse.Namespace) -> list[str]:
    """Write config.cfg and the corpora. Gives the arguments for a training command."""
    spacy("init", "config", folder / "config.cfg", "-p", "tagger,parser", "-o", "efficiency")
    settings = [str(folder / "config.cfg"), "-o", str(folder / "output")]
    settings += [f"--training.{name}={args.steps}" for name in ("max_steps", "eval_frequency")]
    for role, corpus in ("train", args.train), ("dev", args.test):
        (folder / role).mkdir()
        spacy("convert", corpus, folder / role, "-n", 10)
        settings.append(f"--paths.{role}={folder / role}")
    return settings


def last_scores(folder: Path) -> tuple[float, float]:
    """Tag accuracy and LAS."""
    scores = json.loads((folder / "output/model-last/meta.json").read_text())["performance"]
    return 100 * scores["tag_acc"], 100 * scores["dep_las"]


def main() -> None:
    parser = project_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = make_project(folder, args)
        print("| Library | Tag accuracy | LAS | By seed |\n|---|---|---|---|")
        for library in "thinc", "torchinc":
            runs = []
            for seed in range(args.seeds):
                spacy("train", *settings, f"--system.seed={seed}", hooked=library == "torchinc")
                runs.append(last_scores(folder))
            means = (f"{statistics.mean(s):.1f} ± {statistics.pstdev(s):.1f}" for s in zip(*runs))
            each = ", ".join(f"{tags:.1f}/{las:.1f}" for tags, las in runs)
            print(f"| {library} | {' | '.join(means)} | {each} |", flush=True)


if __name__ == "__main__":
    main()
