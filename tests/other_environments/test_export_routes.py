"""Each layer, and generated trees, through torch.export, torch.compile and ONNX."""

import pytest
from exporting import EXPORTED, NOT_TRACED, ROUTES, assert_route_agrees, exported_case
from trees import random_tree

from torchinc.export import to_torch


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", [name for name in EXPORTED if name not in NOT_TRACED])
def test_layers(name, route):
    assert_route_agrees(route, *exported_case(name))


def test_torchs_lstm_as_onnx():
    assert_route_agrees("onnx", *exported_case("PyTorchLSTM"))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed", range(8))
def test_generated_trees(seed, route):
    model, X = random_tree(seed, lengths=[3, 5, 2])
    assert_route_agrees(route, model, X, to_torch(model, X))
