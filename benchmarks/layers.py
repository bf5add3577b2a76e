"""What a layer costs when it is called alone, outside any graph, on 16 rows of width 96.

Usage: python benchmarks/layers.py [--rounds N] [--beside CHECKOUT]

CHECKOUT is another version of torchinc, which then takes a turn too.
"""

import argparse
from pathlib import Path

import numpy
from _measure import from_checkout, in_child
from _single_layers import microseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path)
    args = parser.parse_args()
    sides: dict[str, dict] = {"torchinc": {"hooked": True}, "thinc": {"hooked": False}}
    if args.beside:
        sides[args.beside.name] = {"hooked": True, **from_checkout(args.beside)}
    runs = [
        [in_child(microseconds, **options) for options in sides.values()]
        for _ in range(args.rounds)
    ]
    columns = ["µs", *(f"ratio to {name}" for name in list(sides)[1:])]
    headings = ["Layer", *(f"{mode}, {each}" for mode in ("Predict", "Train") for each in columns)]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in runs[0][0]:
        costs = numpy.min([[side[name] for side in run] for run in runs], axis=0)
        cells = [
            cell
            for ours, *others in costs.T
            for cell in (f"{ours:.1f}", *(f"{other / ours:.2f}" for other in others))
        ]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
