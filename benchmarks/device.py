"""Time an encoder shaped like spaCy's on a device, beside the CPU. It needs only torchinc.

Usage: python benchmarks/device.py DEVICE [TOKENS]
"""

import statistics
import sys
import time

import numpy

from torchinc import api

WIDTH, FEATURES = 96, 6


def encoder() -> api.Model:
    tables = (api.HashEmbed(WIDTH, 2500, column=i, seed=i) for i in range(FEATURES))
    mix = api.Maxout(WIDTH, FEATURES * WIDTH, normalize=True)
    block = api.residual(
        api.chain(api.expand_window(), api.Maxout(WIDTH, 3 * WIDTH, normalize=True))
    )
    return api.chain(api.concatenate(*tables), mix, api.clone(block, 4)).initialize()


def measure(ops: api.Ops, features: numpy.ndarray) -> tuple[numpy.ndarray, list[float]]:
    """The first prediction, and median seconds for a prediction and for a training step."""
    api.set_current_ops(ops)
    api.fix_random_seed(0)
    model, optimizer, X = encoder(), api.Adam(), ops.asarray(features)

    def train() -> object:
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(optimizer)
        return Y

    output, medians = api.to_numpy(model.predict(X)), []
    for work in lambda: model.predict(X), train:
        seconds = []
        for _ in range(6):
            start = time.perf_counter()
            api.to_numpy(work()[:1])  # Reading a row waits for the device.
            seconds.append(time.perf_counter() - start)
        medians.append(statistics.median(seconds[1:]))
    return output, medians


if __name__ == "__main__":
    device, tokens = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 25_000
    words = numpy.random.default_rng(0).zipf(1.3, (tokens, 1)) % 50_000
    features = (words * numpy.arange(1, FEATURES + 1)).astype("uint64")
    expected, on_host = measure(api.NumpyOps(), features)
    output, on_device = measure(api.TorchOps(device), features)
    numpy.testing.assert_allclose(output, expected, atol=1e-3)
    for name, host, there in zip(("Prediction", "Training step"), on_host, on_device):
        print(f"{name}: CPU {host:.4f} s, {device} {there:.4f} s, ratio {host / there:.2f}")
