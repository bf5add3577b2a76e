"""Predictions repeat bit for bit, and so does seeded training where torch is told to."""

import threading
from contextlib import nullcontext

import pytest
import torch
from backends import DEVICES, allowing_tf32, deterministic
from helpers import arrays_in, rand
from layer_cases import CASES, build, randomize

from torchinc import api
from torchinc.kernels.tf32 import with_exact_products
from torchinc.layers.with_cpu import moved_to
from torchinc.testing import count_activity
from torchinc.util import is_xp_array


@pytest.fixture(autouse=True, params=[name for name in DEVICES if name in ("cuda", "sim")])
def on_a_device_with_cudas_rules(request):
    with api.use_ops("torch", device=request.param):
        yield


def bits(batch):
    return [api.to_numpy(each).tobytes() for each in arrays_in(batch) if is_xp_array(each)]


def built(name):
    api.fix_random_seed(0)
    with api.use_ops("numpy"):
        model, X = build(api, name)
    randomize(model)
    model._to_ops(api.get_current_ops())
    return model, moved_to(api.get_current_ops(), X)


@pytest.mark.parametrize("name", CASES)
def test_predictions_repeat_whatever_the_tf32_setting(name):
    model, X = built(name)
    with count_activity() as activity:
        expected = bits(model.predict(X))
    assert not activity.nondeterministic
    # A wrapped module is the user's own torch code, which does as the user has told torch.
    with nullcontext() if any(node.shims for node in model.walk()) else allowing_tf32():
        assert bits(model.predict(X)) == expected


def test_a_large_pooled_prediction_repeats():
    layers = api.Maxout(64, 64, normalize=True), api.ParametricAttention(64), api.reduce_mean()
    model = api.chain(api.list2ragged(), api.with_array(layers[0]), *layers[1:])
    Xs = [rand(length, 64) for length in (3000, 1, 500)]
    randomize(model.initialize(Xs))
    expected = bits(model.predict(Xs))
    with allowing_tf32():
        assert [bits(model.predict(Xs)) for _ in range(3)] == [expected] * 3


@pytest.mark.parametrize("name", CASES)
def test_seeded_training_repeats(name):
    def trained():
        model, X = built(name)
        Y, backprop = model.begin_update(X)
        dX = backprop(Y)
        model.finish_update(api.Adam())
        weights = [weights for weights, _ in model.get_gradients().values()]
        return bits([Y, dX, weights])

    with count_activity() as activity, deterministic():
        assert trained() == trained()
    assert not activity.nondeterministic


@allowing_tf32()
def test_tf32_stays_off_until_the_last_thread_is_done():
    matmul, entered, may_leave = torch.backends.cuda.matmul, threading.Event(), threading.Event()
    other = threading.Thread(
        target=with_exact_products, args=[lambda: (entered.set(), may_leave.wait(30))]
    )
    with_exact_products(lambda: (other.start(), entered.wait(30)))
    meanwhile = matmul.fp32_precision
    may_leave.set()
    other.join()
    assert (meanwhile, matmul.fp32_precision) == ("ieee", "tf32")
