"""Comparing a chain's graph with its layers run one at a time."""

import copy
from unittest import mock

import numpy
from helpers import assert_same, rand

from torchinc import api
from torchinc._graph import leading_block
from torchinc.layers._batches import map_arrays, map_data


def unfused():
    return mock.patch.dict("os.environ", TORCHINC_FUSION="0")


def fuses(chain, X, is_train=False):
    """Whether all the chain's layers run as one, but for a first one that does nothing."""
    first = chain.layers[0].name
    start = int(first == "noop" or (first == "dropout" and not is_train))
    count, block = leading_block(chain, start, X, is_train)
    return start + count == len(chain.layers) and block is not chain.layers[start]


def on_host(batch):
    return map_data(api.to_numpy, batch, api.to_numpy)


def both_passes(model, X):
    """The output, and each gradient. The dropout masks and the output's gradient are seeded."""
    api.fix_random_seed(1)
    for node in model.walk():
        for name in node.grad_names:
            node.set_grad(name, node.ops.alloc(node.get_param(name).shape))
    Y, backprop = model.begin_update(X)
    dY = map_arrays(lambda array: model.ops.asarray(rand(*array.shape) / max(len(array), 1)), Y)
    given = copy.deepcopy(dY)
    dX = backprop(dY)
    assert_same(on_host(dY), on_host(given), atol=0)
    gradients = [gradient.copy() for _, gradient in model.get_gradients().values()]
    return on_host((Y, dX, gradients)), numpy.random.random()  # Both make as many draws.


def results(model, X):
    return on_host(model.predict(X)), both_passes(model, X)


def assert_same_as_layers(model, X):
    found = results(model, X)
    with unfused():
        assert not fuses(model, X)
        assert_same(found, results(model, X), atol=1e-4)
