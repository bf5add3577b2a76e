"""Wrapped torch modules."""

import numpy
import pytest
import thinc.api
import torch
from helpers import assert_same, ints, rand
from torch.jit import _serialization

from torchinc import api


def train(model, optimizer, X):
    Y, backprop = model.begin_update(X)
    dX = backprop(Y)
    model.finish_update(optimizer)
    return dX


def test_training_follows_thinc():
    results, X = [], rand(5, 3)
    for library in api, thinc.api:
        torch.manual_seed(0)
        model = library.PyTorchWrapper_v2(
            torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh())
        )
        optimizer = library.Adam(0.1)
        results.append([train(model, optimizer, X) for _ in range(5)])
    assert_same(*results)


class Awkward(torch.nn.Module):
    """Integer input, a scalar parameter, and several outputs, one of which has no gradient."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(2.0))

    def forward(self, X, rows):
        return X[rows] * self.scale, {"rows": rows}


def test_awkward_module_trains():
    module, X = Awkward(), numpy.ones((2, 1), "float32")
    dX = train(api.PyTorchWrapper(module), api.SGD(0.25, grad_clip=0.0), {"X": X, "rows": ints(1)})
    assert (dX["X"].tolist(), dX["rows"], module.scale.item()) == ([[0], [4]], None, 1.5)


def test_predict_puts_each_modules_mode_back():
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout().eval())
    with pytest.raises(RuntimeError):
        api.PyTorchWrapper(module).predict(rand(1, 9))
    assert [each.training for each in module.modules()] == [True, True, False]


def test_averages_are_applied_and_undone():
    model, optimizer, X = api.PyTorchWrapper(torch.nn.Linear(3, 2)), api.Adam(0.1), rand(4, 3)
    train(model, optimizer, X)
    latest = model.predict(X)
    with model.use_params(optimizer.averages):
        assert_same(model.predict(X), latest * 9 / 11)
    assert_same(model.predict(X), latest, atol=0)


def test_a_copy_has_its_own_optimizer_state():
    model, optimizer = api.PyTorchWrapper(torch.nn.Linear(3, 2)), api.Adam()
    for each in model, model.copy():
        train(each, optimizer, rand(4, 3))
    assert list(optimizer.nr_update.values()) == [1] * 4


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_torchscript_crosses_to_thinc_and_back(monkeypatch):
    model, X = api.PyTorchWrapper(torch.nn.Linear(3, 2)), rand(4, 3)
    saved = api.pytorch_to_torchscript_wrapper(model).to_bytes()
    with monkeypatch.context() as for_thinc:  # It calls these by names that torch 2.16 lacks.
        for name in "load", "save":
            for_thinc.setattr(torch.jit, name, getattr(_serialization, name), raising=False)
        saved = thinc.api.TorchScriptWrapper_v1().from_bytes(saved).to_bytes()
    assert_same(api.TorchScriptWrapper_v1().from_bytes(saved).predict(X), model.predict(X))


def test_grad_scaler_backs_off_and_grows():
    scaler = api.PyTorchGradScaler(enabled=True, init_scale=8, growth_interval=1)
    seen = []
    for value in 8.0, float("inf"), 8.0, 8.0:
        gradient = torch.tensor([value])
        seen.append((scaler.unscale([gradient]), gradient.item()))
        scaler.update()
    assert seen == [(False, 1), (True, float("inf")), (False, 1), (False, 0.5)]
