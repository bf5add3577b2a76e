"""The host fallback is for users' calls. None of our own code takes it."""

import numpy
import pytest
from backends import OnDevice
from beside_numpy import HOST_WARNING
from helpers import ints, rand
from layer_cases import CASES, build
from ops_cases import METHODS, arguments

from torchinc import api
from torchinc._arrays import host_fallback
from torchinc.layers.with_cpu import moved_to

pytestmark = pytest.mark.filterwarnings(f"error:{HOST_WARNING}")


@pytest.fixture(autouse=True)
def no_fallbacks(monkeypatch):
    """Stricter than the warning, which some calls are spared."""

    def refuse(*args):
        pytest.fail(f"Took the host route with {args[1:]}")

    monkeypatch.setattr(host_fallback.HostFallback, "_download_array", refuse)


def test_this_would_notice(ops):
    with pytest.raises(pytest.fail.Exception, match="host route"):
        numpy.percentile(ops.alloc1f(3), 50)


def test_ops_methods(device):
    ops = OnDevice(device)
    for name in METHODS:
        result = getattr(ops, name)(*arguments(ints(2, 1, 3), 3)[name])
        if name.endswith("batch"):
            assert list(result)


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    """On one device, as the route that a call takes is the same on each that has its operators."""
    with api.use_ops("torch", device="cpu"):
        model, X = build(api, name)
        X = moved_to(api.get_current_ops(), X)
        model.predict(X)
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(api.Adam())
        model.from_bytes(model.to_bytes()).copy()


def test_losses(ops):
    guesses, truths = (ops.softmax(ops.asarray(rand(4, 3))) for _ in range(2))
    labels = ops.asarray(ints(0, 2, 1, 0))
    named = api.CategoricalCrossentropy(names=list("abc"), missing_value="", neg_prefix="!")
    for loss, *pair in [
        (api.CategoricalCrossentropy(), guesses, truths),
        (api.CategoricalCrossentropy(missing_value=0, label_smoothing=0.1), guesses, labels),
        (named, guesses, ["a", "", "!b", "c"]),
        (api.SequenceCategoricalCrossentropy(), [guesses] * 2, [labels] * 2),
        (api.L2Distance(), guesses, truths),
        (api.CosineDistance(ignore_zeros=True), guesses, truths),
    ]:
        assert loss(*pair)[1] > 0


@pytest.mark.parametrize("make", [api.SGD, api.Adam, api.RAdam])
def test_optimizer(ops, make):
    optimizer, weights = make(0.1, L2=0.01, grad_clip=1.0, use_averages=True), ops.alloc2f(2, 3)
    for _ in range(7):
        weights = optimizer((0, "W"), weights, ops.asarray(rand(2, 3)))[0]
    assert weights.any()
