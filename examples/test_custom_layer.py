"""Unit tests for a custom layer, which find out without a GPU that it would break on one.

Run them with pytest.
"""

import numpy
import pytest
import torch

from torchinc.api import Model, torch2xp, xp2torch
from torchinc.testing import assert_same_on, check_gradients

X = numpy.random.default_rng(0).normal(size=(4, 3)).astype("float32")


def careless_ramp(model, X, is_train):
    """Scale column i by i. It works on the CPU, and that is where `arange` puts its tensor."""
    ramp = torch.arange(X.shape[1])
    return torch2xp(xp2torch(X) * ramp), lambda dY: torch2xp(xp2torch(dY) * ramp)


def portable_ramp(model, X, is_train):
    ramp = model.ops.xp.arange(X.shape[1], dtype=X.dtype)
    return X * ramp, lambda dY: dY * ramp


@pytest.mark.parametrize("forward", [careless_ramp, portable_ramp])
def test_both_have_true_gradients(forward):
    check_gradients(Model("ramp", forward), X)


def test_the_careless_one_would_break_on_a_gpu():
    with pytest.raises(RuntimeError, match="on the same device"):
        assert_same_on("sim", Model("ramp", careless_ramp), X)


@pytest.mark.parametrize("device", ["sim", "sim-mps"])
def test_the_portable_one_would_not(device):
    assert_same_on(device, Model("ramp", portable_ramp), X)
