"""Words per second and scores of `torchinc train` on two one-thread ranks, beside one.

Usage: python benchmarks/distributed.py TRAIN.conllu TEST.conllu [--steps N] [--rounds N]

It trains spaCy's efficiency tagger and parser with the default config. The time is that from the
first step's end to the last's, and so leaves out start-up and evaluation.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from accuracy import last_scores, make_project, project_parser

TORCHRUN_ON_LOOPBACK = Path(__file__).resolve().parents[1] / "tests/support/ranks.py"

STOPWATCH = """
import os, time, spacy

@spacy.registry.callbacks("stopwatch")
def make():
    log = open(f"clock-{os.environ.get('RANK', 0)}", "w", buffering=1)

    def before_update(nlp, info):
        if info["step"] == 1:
            update = nlp.update

            def counting(examples, **options):
                print(time.time(), sum(map(len, examples)), file=log)
                return update(examples, **options)

            nlp.update = counting
    return before_update
"""


def train(folder: Path, ranks: int, settings: list[str]) -> tuple[float, float, float]:
    """Words per second, tag accuracy and LAS."""
    launch = TORCHRUN_ON_LOOPBACK, f"--nproc-per-node={ranks}"
    command = [sys.executable, *launch, "-m", "torchinc", "train", "--overwrite", *settings]
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    logs = [(folder / f"clock-{rank}").read_text().splitlines() for rank in range(ranks)]
    # The last line marks the end of the step before it.
    words = sum(int(line.split()[1]) for log in logs for line in log[:-1])
    seconds = float(logs[0][-1].split()[0]) - float(logs[0][0].split()[0])
    return words / seconds, *last_scores(folder)


def main() -> None:
    parser = project_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "stopwatch.py").write_text(STOPWATCH)
        settings = [*make_project(folder, args), "--code", "stopwatch.py"]
        settings.append('--training.before_update={"@callbacks": "stopwatch"}')
        seeds = [f"--system.seed={seed}" for seed in range(args.rounds)]
        rounds = [[train(folder, ranks, [*settings, seed]) for ranks in (1, 2)] for seed in seeds]
    print("| Ranks | Words a second | Tag accuracy | LAS |\n|---|---|---|---|")
    for ranks, runs in enumerate(zip(*rounds), 1):
        speed, tags, parses = map(statistics.median, zip(*runs))
        print(f"| {ranks} | {speed:,.0f} | {tags:.1f} | {parses:.1f} |")
    ratios = [two[0] / one[0] for one, two in rounds]
    print(f"\nRatio: {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
