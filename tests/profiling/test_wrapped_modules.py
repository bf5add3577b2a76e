"""The profile and the summary open a wrapped torch module, and fold its repeats."""

import pickle
import re
from xml.etree import ElementTree

import pytest
from helpers import assert_same, rand
from torch import nn
from torch.jit._script import script
from torch.utils.checkpoint import checkpoint

from torchinc import api
from torchinc.inspection import summary
from torchinc.kernels import hardware
from torchinc.nn import use_precision
from torchinc.profiling import _recorder, profile


class Clock:
    now = 0


class Taking(nn.Module):
    """It takes so many seconds forwards, and ten times as many backwards."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.dense = seconds, nn.Linear(2, 2)

    def forward(self, X):
        Clock.now += self.seconds
        Y = self.dense(X)
        if Y.requires_grad:
            Y.grad_fn.register_hook(lambda *_: setattr(Clock, "now", Clock.now + 10 * self.seconds))
        return Y.tanh()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.ffn = Taking(1), Taking(2)

    def forward(self, X):
        X = X + self.attention(X)
        return X + self.ffn(X)


class Encoder(nn.Module):
    def __init__(self, call=nn.Module.__call__):
        super().__init__()
        self.embed, self.call = Taking(4), call
        self.layers = nn.ModuleList(Block() for _ in range(3))

    def forward(self, X):
        X = self.embed(X)
        for layer in self.layers:
            X = self.call(layer, X)
        return X


def train(model, X):
    Y, backprop = model.begin_update(X)
    return backprop(Y)


def test_each_part_is_charged_for_both_passes(monkeypatch):
    monkeypatch.setattr(_recorder, "perf_counter", lambda: Clock.now)
    model, X = api.PyTorchWrapper(Encoder()), rand(3, 2)
    expected = train(model, X)
    with profile(model) as report:
        assert_same(train(model, X), expected)
    assert [
        (len(row.path), row.name, *((c.calls, c.self_time) for c in (row.forward, row.backprop)))
        for row in report.rows[:-1]
    ] == [
        (1, "pytorch#1", (1, 0), (1, 0)),
        (2, "embed (Taking)", (1, 4), (1, 40)),
        (2, "layers.0 and 2 more (Block)", (3, 0), (3, 0)),
        (3, "attention (Taking)", (3, 3), (3, 30)),
        (3, "ffn (Taking)", (3, 6), (3, 60)),
    ]
    assert report.wall_time == 143


def test_a_profile_leaves_nothing_on_a_module_or_in_torch():
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2)
    model, before = api.PyTorchWrapper(module), pickle.dumps(module)
    with profile(model) as report:
        assert pickle.dumps(module) == before
        model.predict(rand(2, 3, 4))
    # torch's fused kernel still takes the place of each layer's parts.
    assert [row.name for row in report.rows[1:-1]] == [
        "layers.0 and 1 more (TransformerEncoderLayer)"
    ]
    assert not nn.modules.module._global_forward_hooks
    assert not nn.modules.module._global_forward_pre_hooks


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_a_part_leaves_no_row_running(error):
    def fail(*_):
        raise error

    module = Encoder()
    model, handle = api.PyTorchWrapper(module), module.layers[1].ffn.register_forward_pre_hook(fail)
    with profile(model) as report:
        with pytest.raises(error):
            model.predict(rand(3, 2))
        handle.remove()
        model.predict(rand(3, 2))
    assert [row.forward.calls for row in report.rows] == [2, 2, 5, 5, 5, 0]


def test_a_block_that_is_recomputed_gets_no_second_row():
    model = api.PyTorchWrapper(Encoder(lambda layer, X: checkpoint(layer, X, use_reentrant=False)))
    with profile(model) as report:
        train(model, rand(3, 2))
    assert [row.forward.calls for row in report.rows] == [1, 1, 3, 3, 3, 0]


@pytest.mark.parametrize(
    ("is_fast", "note"), [(True, ": bfloat16."), (False, "as this CPU has no fast bfloat16.")]
)
def test_the_profile_names_the_precision(monkeypatch, is_fast, note):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: is_fast)
    with use_precision("bfloat16"), profile(api.PyTorchWrapper(Encoder())) as report:
        pass
    assert note in str(report)


def table(module):
    lines = str(summary(api.PyTorchWrapper(module))).splitlines()[1:-2]
    return [re.sub(r"(?<=\S)  +", " | ", line).partition(" | float32")[0] for line in lines]


def test_summary_opens_and_folds():
    assert table(Encoder()) == [
        "pytorch#1 | Encoder | 42",
        "  embed | Taking | 6",
        "  3 times: layers.0 to layers.2 | 36",
        "    layers.0 | Block | 12",
        "      attention | Taking | 6",
        "      ffn | Taking | 6",
    ]
    picture = ElementTree.fromstring(summary(api.PyTorchWrapper(Encoder())).to_svg())
    assert {"3 times", "attention", "ffn"} <= set(picture.itertext())


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("prepare", [lambda module: module, script], ids=["eager", "script"])
def test_only_like_layers_are_folded(prepare):
    shared = nn.Linear(2, 2)
    module = nn.Sequential(nn.Linear(3, 2), shared, nn.ReLU(), shared, nn.ReLU())
    assert table(prepare(module)) == [
        "pytorch#1 | Sequential | 14",
        "  0 | Linear | 8",
        "  2 times: 1 to 4 | 6",
        "    1 | Linear | 6",
        "    2 | ReLU",
    ]
