"""Dense layers in wrapped modules: by oneDNN, and in bfloat16. Both are forced on, on any CPU."""

import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import thinc.api
import torch
import torch.nn.functional as F
from backends import DEVICES
from helpers import assert_same, rand
from torch import nn
from torch.jit._script import script
from torch.utils.checkpoint import checkpoint

from torchinc import _cli, api
from torchinc._startup import hook
from torchinc.kernels import dense, hardware
from torchinc.nn import use_precision
from torchinc.shims import _dense

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
WIDTH = 256


@pytest.fixture
def onednn_rows(monkeypatch):
    """The number of rows in each product that oneDNN has been given."""
    seen = []

    def counted(kernel):
        return lambda X, *weights: seen.append(len(X)) or kernel(X, *weights)

    monkeypatch.setattr(hardware, "_mkl_neglects_cpu", lambda: True)
    for name in "_as_inner_product", "_as_convolution":
        monkeypatch.setattr(dense, name, counted(getattr(dense, name)))
    return seen


@pytest.fixture
def fast_bfloat16(monkeypatch):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: True)


def perceptron(width=WIDTH):
    last = nn.Linear(width, width, bias=False)
    return nn.Sequential(nn.Linear(width, width), nn.ELU(inplace=True), last)


def gradient_for(Y):
    return numpy.random.default_rng(0).normal(0, Y.size**-0.5, Y.shape).astype("float32")


def passes(library, module, X):
    """The prediction, and the output and all gradients of a training step."""
    module.zero_grad()
    model = library.PyTorchWrapper_v2(module)
    X = model.ops.asarray(X)
    Y, backprop = model.begin_update(X)
    dX = backprop(model.ops.asarray(gradient_for(Y)))
    gradients = [each.grad.cpu().numpy() for each in module.parameters()]
    return [*map(model.ops.to_numpy, (model.predict(X), Y, dX)), *gradients]


class Calling(nn.Module):
    def __init__(self, function, inner):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, X):
        return self.function(self.inner, X)


@needs_onednn
@pytest.mark.parametrize(("shape", "rounded"), [((512,), 512), ((3, 171), 544)])
def test_onednn_agrees_with_thinc(onednn_rows, shape, rounded):
    module, X = perceptron(), rand(*shape, WIDTH)
    assert_same(passes(api, module, X), passes(thinc.api, module, X))
    assert onednn_rows == [rounded] * 4


@needs_onednn
def test_edits_are_seen_and_the_module_is_untouched(onednn_rows):
    module, X, calls = perceptron(), rand(512, WIDTH), []
    model = api.PyTorchWrapper(module)
    before = model.to_bytes(), pickle.dumps(module)
    handle = module[0].register_forward_hook(lambda layer, *_: calls.append(layer))
    assert model.predict(X).any()
    handle.remove()
    assert calls == [module[0]]
    assert (model.to_bytes(), pickle.dumps(module)) == before
    module[2].weight.detach().numpy()[...] = 0
    assert not model.predict(X).any()
    assert len(onednn_rows) == 4


def modes_within(module, X):
    seen = []
    module.register_forward_pre_hook(lambda *_: seen.append(torch._C._len_torch_function_stack()))
    api.PyTorchWrapper(module).predict(X)
    return seen[0]


@needs_onednn
def test_only_calls_that_gain_pay_for_a_mode(onednn_rows, monkeypatch):
    fused = nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, batch_first=True)
    assert modes_within(perceptron(), rand(512, WIDTH)) == 1
    assert modes_within(perceptron(), rand(30, WIDTH)) == 0
    assert modes_within(perceptron(8), rand(5000, 8)) == 0
    assert modes_within(perceptron().double(), rand(512, WIDTH, dtype="float64")) == 0
    assert modes_within(fused, rand(32, 16, WIDTH)) == 0
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert modes_within(perceptron(), rand(512, WIDTH)) == 0


class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result.as_subclass(torch.Tensor) * 2 if func is F.linear else result


def under_autocast(inner, X):
    with torch.autocast("cpu"):
        return inner(X).float()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "function",
    [
        lambda inner, X: inner(X.as_subclass(Doubling)),
        lambda inner, X: checkpoint(inner, X, use_reentrant=False) if X.requires_grad else X,
        lambda inner, X: torch.vmap(inner)(X[None])[0],
        under_autocast,
    ],
    ids=["subclass", "checkpoint", "vmap", "autocast"],
)
def test_products_in_anothers_charge_are_left(onednn_rows, fast_bfloat16, function, precision):
    module, X = Calling(function, nn.Linear(WIDTH, WIDTH)), rand(512, WIDTH)
    with use_precision(precision):
        assert_same(passes(api, module, X), passes(thinc.api, module, X))
    assert not onednn_rows


@needs_onednn
def test_gradients_of_gradients(onednn_rows):
    def slope(inner, X):
        with torch.enable_grad():
            return torch.autograd.grad(inner(X.requires_grad_()).sin().sum(), X, create_graph=True)[
                0
            ]

    module, X = Calling(slope, nn.Linear(WIDTH, WIDTH)), rand(513, WIDTH)
    assert_same(passes(api, module, X), passes(thinc.api, module, X))
    assert onednn_rows


def test_a_failure_leaves_no_mode_behind(fast_bfloat16):
    with use_precision("bfloat16"), pytest.raises(RuntimeError, match=r"5x3 and 8x8"):
        api.PyTorchWrapper(perceptron(8)).predict(rand(5, 3))
    assert not torch._C._len_torch_function_stack()


def assert_narrowed(actual, exact):
    """They differ as bfloat16's 8 bits would make them, and not as float32's 24."""
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in exact]
    errors = [abs(a - e).max() / abs(e).max() for a, e in zip(actual, exact)]
    assert min(errors[:3]) > 1e-4
    assert max(errors) < 0.05


def as_gpt2_does(inner, X):
    return torch.addmm(inner.bias, X.flatten(0, 1), inner.weight)


MODULES = {
    "perceptron": lambda: perceptron(8),
    "addmm": lambda: Calling(as_gpt2_does, nn.Linear(8, 8)),
    "convolution": lambda: nn.Conv1d(5, 2, 3),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True),
}


@pytest.mark.parametrize(
    ("name", "device"),
    [*((name, "cpu") for name in MODULES), *(("perceptron", d) for d in DEVICES if d != "cpu")],
)
def test_bfloat16_gives_float32_that_is_close(fast_bfloat16, name, device):
    module, X = MODULES[name](), rand(3, 5, 8)
    exact = passes(thinc.api, module, X)
    with api.use_ops("torch", device=device), use_precision("bfloat16"):
        assert_narrowed(passes(api, module, X), exact)


@pytest.mark.parametrize("shape", [(8,), (0, 8), (2, 0, 8)])
def test_bfloat16_takes_one_vector_or_none(fast_bfloat16, shape):
    module, X = perceptron(8), rand(*shape)
    exact = api.PyTorchWrapper(module).predict(X)
    with use_precision("bfloat16"):
        Y, backprop = api.PyTorchWrapper(module).begin_update(X)
    assert_same(Y, exact, atol=0.02)
    assert backprop(Y).shape == shape


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_bfloat16_reaches_torchscript(fast_bfloat16):
    module, X = script(perceptron(8)), rand(5, 8)
    exact = passes(api, module, X)
    for _ in range(3):  # TorchScript specializes its graph after a few calls.
        with use_precision("bfloat16"):
            assert_narrowed(passes(api, module, X), exact)
        assert_same(passes(api, module, X), exact)


@pytest.mark.slow
def test_compiled_modules(onednn_rows, fast_bfloat16):
    module, X = perceptron(), rand(512, WIDTH)
    exact = passes(thinc.api, module, X)
    hidden = Calling(torch.compile(lambda inner, X: inner(X), backend="eager"), module)
    for compiled in hidden, torch.compile(module, backend="eager"):
        assert_same(passes(api, compiled, X), exact)
        with use_precision("bfloat16"):
            assert_narrowed(passes(api, compiled, X), exact)


def test_bfloat16_leaves_what_is_stored_in_float32(fast_bfloat16):
    module, optimizer, X = perceptron(8), api.Adam(0.1), rand(5, 8)
    model = api.PyTorchWrapper(module)
    saved = model.to_bytes()
    with use_precision("bfloat16"):
        Y, backprop = model.begin_update(X)
        assert model.to_bytes() == saved
        expected = passes(api, module, X)[2]
    assert numpy.array_equal(backprop(gradient_for(Y)), expected)  # It keeps its call's precision.
    model.finish_update(optimizer)
    assert {each.dtype for each in module.state_dict().values()} == {torch.float32}
    assert {str(each.dtype) for each in optimizer.mom2.values()} == {"float32"}


def test_the_choice_belongs_to_its_thread_and_block(fast_bfloat16, monkeypatch):
    model, X = api.PyTorchWrapper(perceptron(8)), rand(5, 8)
    exact = model.predict(X)

    def is_exact():
        return numpy.array_equal(model.predict(X), exact)

    with ThreadPoolExecutor(1) as pool:
        with use_precision("bfloat16"):
            assert (is_exact(), pool.submit(is_exact).result()) == (False, True)
        assert is_exact()
        monkeypatch.setenv("TORCHINC_PRECISION", "bfloat16")
        pool.submit(use_precision, "float32").result()  # With no block, it lasts.
        assert (is_exact(), pool.submit(is_exact).result()) == (False, True)


def test_slow_hardware_stays_in_float32_and_says_so_once(monkeypatch):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)
    monkeypatch.setattr(_dense, "_warned", set())
    model, X = api.PyTorchWrapper(perceptron(8)), rand(5, 8)
    exact = model.predict(X)
    with use_precision("bfloat16"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(numpy.array_equal(model.predict(X), exact) for _ in range(2))
    assert [(str(each.message), each.filename) for each in caught] == [
        ("Wrapped torch modules stay in float32, as this CPU has no fast bfloat16.", __file__)
    ]


@pytest.mark.parametrize(("capability", "is_fast"), [((7, 5), False), ((8, 0), True)])
def test_cuda_needs_ampere(monkeypatch, capability, is_fast):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert hardware._multiplies_bfloat16.__wrapped__(torch.device("cuda", 0)) is is_fast


def test_a_bad_value_lists_the_good_ones(monkeypatch, capsys):
    with pytest.raises(ValueError, match="has to be float32 or bfloat16, got 'bf16'"):
        use_precision("bf16")
    monkeypatch.setenv("TORCHINC_PRECISION", "half")
    with pytest.raises(ValueError, match="TORCHINC_PRECISION has to be float32 or bfloat16"):
        api.PyTorchWrapper(perceptron(8)).predict(rand(5, 8))
    for options, source in ([], "TORCHINC_PRECISION"), (["--precision=16"], "--precision"):
        with pytest.raises(SystemExit):
            _cli.main(["run", *options, "-c", "pass"])
        assert f"{source} has to be float32 or bfloat16" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="it starts a child there")
def test_run_hands_the_precision_on(monkeypatch):
    started = []
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "execve", lambda _, *arguments: started.extend(arguments))
    monkeypatch.setattr(hook, "reaches_child_processes", lambda: True)
    _cli.main(["run", "--precision", "bfloat16", "--device=cpu", "-c", "pass", "--precision", "x"])
    command, environment = started
    assert command[1:] == ["-c", "pass", "--precision", "x"]
    assert (environment["TORCHINC_PRECISION"], environment["TORCHINC_DEVICE"]) == (
        "bfloat16",
        "cpu",
    )


def test_a_row_that_is_all_masked_stays_finite_in_bfloat16(fast_bfloat16):
    class Masked(nn.MultiheadAttention):
        def forward(self, X):
            mask = torch.zeros(3, 3)
            mask[0] = torch.finfo(torch.float32).min
            return super().forward(X, X, X, attn_mask=mask)[0]

    model, X = api.PyTorchWrapper(Masked(8, 2)), rand(3, 2, 8)
    with use_precision("bfloat16"):
        narrow = model.predict(X)
    assert_same(narrow, model.predict(X), atol=0.05)
