"""Time a device. An encoder shaped like spaCy's runs beside the CPU, and needs only torchinc.

Where spaCy and en_core_web_sm are installed, that pipeline runs beside thinc: on the CPU, and with
cupy on the GPU too.

Usage: python benchmarks/device.py DEVICE [TOKENS] [--corpus FILE] [--json FILE]
"""

import argparse
import json
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy
from _measure import in_child, median_seconds

from torchinc import api, compat

Row = dict[str, Any]
WIDTH, FEATURES = 96, 6


def encoder() -> api.Model:
    tables = (api.HashEmbed(WIDTH, 2500, column=i, seed=i) for i in range(FEATURES))
    mix = api.Maxout(WIDTH, FEATURES * WIDTH, normalize=True)
    block = api.residual(
        api.chain(api.expand_window(), api.Maxout(WIDTH, 3 * WIDTH, normalize=True))
    )
    return api.chain(api.concatenate(*tables), mix, api.clone(block, 4)).initialize()


def measure(ops: api.Ops, features: numpy.ndarray) -> tuple[dict[str, float], numpy.ndarray]:
    """Seconds for each workload, and the first prediction."""
    api.set_current_ops(ops)
    api.fix_random_seed(0)
    model, optimizer, X, cuts = encoder(), api.Adam(), ops.asarray(features), count(1)

    def train() -> Any:
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(optimizer)
        return Y

    output = api.to_numpy(model.predict(X))
    train()
    workloads = {
        "Prediction": lambda: model.predict(X),
        # MPS compiles some operators again for each new shape.
        "Prediction with a new number of rows": lambda: model.predict(X[next(cuts) % len(X) :]),
        "Training step": train,
    }
    # Reading a row waits for the device.
    return {
        name: median_seconds(lambda work=work: api.to_numpy(work()[:1]))
        for name, work in workloads.items()
    }, output


def compared(baseline: str, theirs: tuple, ours: tuple) -> Iterator[Row]:
    numpy.testing.assert_allclose(ours[1], theirs[1], atol=1e-3)
    for workload, seconds in ours[0].items():
        ratio = theirs[0][workload] / seconds
        yield {"workload": workload, "baseline": baseline, "seconds": seconds, "ratio": ratio}


def rows(device: str, tokens: int, corpus: Path | None) -> Iterator[Row]:
    words = numpy.random.default_rng(0).zipf(1.3, (tokens, 1)) % 50_000
    features = (words * numpy.arange(1, FEATURES + 1)).astype("uint64")
    on_each = [measure(ops, features) for ops in (api.NumpyOps(), api.TorchOps(device))]
    yield from compared("torchinc on the CPU", *on_each)
    if all(map(find_spec, ("spacy", "thinc", "en_core_web_sm"))):
        from _device_workloads import timings

        ours = in_child(timings, corpus, False, hooked=True, TORCHINC_DEVICE=device)
        yield from compared(
            "thinc on the CPU", in_child(timings, corpus, False, hooked=False), ours
        )
        if compat.has_cupy_gpu and device.startswith("cuda"):
            theirs = in_child(timings, corpus, True, hooked=False)
            yield from compared("thinc with cupy", theirs, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("tokens", nargs="?", type=int, default=25_000)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--json", type=Path)
    args, done = parser.parse_args(), []
    for row in rows(args.device, args.tokens, args.corpus):
        print("{workload}: {seconds:.4g} s, {ratio:.2f} times as fast as {baseline}".format(**row))
        done.append(row)
        if args.json:  # Each time, so that a run that is cut short keeps what it has.
            args.json.write_text(json.dumps(done))


if __name__ == "__main__":
    main()
