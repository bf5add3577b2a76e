"""What `with_nvtx_range` adds to each pass of each node, with no tool attached.

Usage: python benchmarks/ranges.py
"""

import timeit

import numpy
import thinc.api

import torchinc.api

NODES = 100
ROUNDS = 30


def idle_layers(api):
    """Layers that do nothing and can't be fused, so that all that shows is the ranges."""
    return api.chain(*(api.noop() for _ in range(NODES - 1))).initialize()


def encoder(api):
    def block():
        return api.residual(api.chain(api.expand_window(1), api.Maxout(96, 288, normalize=True)))

    return api.chain(*(block() for _ in range(4))).initialize()


def microseconds_per_range(api, build, is_train: bool, **colours: int) -> float:
    X, plain, wrapped = numpy.ones((10, 96), "float32"), build(api), build(api)
    for node in wrapped.walk():
        api.with_nvtx_range(node, **colours)

    def seconds(model) -> float:
        step = (lambda: model.begin_update(X)[1](X)) if is_train else (lambda: model.predict(X))
        return timeit.timeit(step, number=20) / 20

    without, with_ranges = numpy.min([(seconds(plain), seconds(wrapped)) for _ in range(ROUNDS)], 0)
    return 1e6 * (with_ranges - without) / (len(list(plain.walk())) * (1 + is_train))


def main() -> None:
    coloured = {"forward_color": 1, "backprop_color": 2}
    cases = {
        "Idle layers, forward and backprop": (idle_layers, True, {}),
        "The same, with colours": (idle_layers, True, coloured),
        "A window encoder, `predict`": (encoder, False, {}),
        "A window encoder, forward and backprop": (encoder, True, {}),
    }
    print("| µs added per range | thinc | torchinc |\n|---|---|---|")
    for label, (build, is_train, colours) in cases.items():
        libraries = thinc.api, torchinc.api
        costs = [microseconds_per_range(api, build, is_train, **colours) for api in libraries]
        print(f"| {label} | {costs[0]:.2f} | {costs[1]:.2f} |")


if __name__ == "__main__":
    main()
