"""torch's settings don't reach our results, and nothing that we set outlives a call."""

import gc
import sys
import warnings
from contextlib import contextmanager, nullcontext, suppress
from itertools import count

import numpy
import pytest
import torch
from helpers import assert_same, ints, keys, rand, run_code

from torchinc import api
from torchinc.kernels import linear


def setting(get, put, value):
    @contextmanager
    def block():
        before = get()
        put(value)
        try:
            yield
        finally:
            put(before)

    return block


SETTINGS = {
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "device block": lambda: torch.device("meta"),
    "default device": setting(lambda: None, torch.set_default_device, "meta"),
    "float64": setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "bfloat16": setting(torch.get_default_dtype, torch.set_default_dtype, torch.bfloat16),
    "matmul precision": setting(lambda: "highest", torch.set_float32_matmul_precision, "medium"),
    "deterministic": setting(lambda: False, torch.use_deterministic_algorithms, True),
    "no oneDNN": setting(lambda: True, torch._C._set_mkldnn_enabled, False),
    "anomaly detection": lambda: torch.autograd.set_detect_anomaly(True),
    "warn always": setting(lambda: False, torch.set_warn_always, True),
    "flush denormals": setting(lambda: False, torch.set_flush_denormal, True),
    "three threads": setting(torch.get_num_threads, torch.set_num_threads, 3),
}


def torch_state():
    return (
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.get_float32_matmul_precision(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.mkldnn.enabled,
        torch.get_num_threads(),
        torch.get_rng_state().numpy().tobytes(),
        gc.isenabled(),
    )


def network():
    tables = (api.HashEmbed(32, 50, column=column, seed=column) for column in range(2))
    window = api.chain(api.expand_window(), api.Maxout(64, 192, normalize=True, dropout=0.1))
    return api.chain(
        api.with_array(api.chain(api.concatenate(*tables), api.residual(window), api.Gelu(8, 64))),
        api.with_padded(api.LSTM(4, 8)),
        api.list2ragged(),
        api.ParametricAttention(4),
        api.concatenate(api.reduce_mean(), api.reduce_max()),
        api.Softmax(3, 8, init_W=api.glorot_uniform_init),
    )


def step(model, optimizer, X, labels):
    Y, backprop = model.begin_update(X)
    backprop(api.CategoricalCrossentropy().get_grad(Y, labels))
    model.finish_update(optimizer)
    return Y


def results(block):
    """Build, load and train within the block. Then edit and train again outside it."""
    api.fix_random_seed(0)
    ops, optimizer, labels = api.get_current_ops(), api.SGD(0.1), list(range(3)) * 10
    with block():
        before = torch_state()
        X = [ops.asarray(keys(9, 2)) for _ in labels]
        model = network().from_bytes(network().initialize().to_bytes()).copy()
        seen = [step(model, optimizer, X, labels), model.predict(X), ops.position_encode(3, 4)]
        seen += [
            seen[0][ops.asarray(ints(2, 0))],
            ops.gemm(seen[0], seen[1], ops.alloc2f(3, 3), True),
        ]
        assert torch_state() == before
    for array in seen:
        array += 1
    return [api.to_numpy(array) for array in (*seen, step(model, optimizer, X, labels))]


@pytest.fixture(scope="module", params=[{"name": "numpy"}, {"name": "torch", "device": "cpu"}])
def backend(request):
    with api.use_ops(**request.param):
        return request.param, results(nullcontext)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_of_torchs_changes_nothing(name, backend):
    with api.use_ops(**backend[0]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Anomaly Detection")
        assert_same(results(SETTINGS[name]), backend[1])


def test_products_avoid_float32_where_torch_may_narrow_it(monkeypatch):
    """Only some CPUs take up the offer, so the test above can pass without this."""
    seen, real = [], torch.mm
    monkeypatch.setattr(torch, "mm", lambda *args: seen.append(args[0].dtype) or real(*args))
    with SETTINGS["matmul precision"]():
        assert linear.gemm(torch.ones(2, 3), torch.ones(3, 2)).dtype is torch.float32
    assert seen == [torch.float64]


@pytest.mark.parametrize("name", ["inference_mode", "no_grad", "device block", "float64"])
def test_a_wrapped_module_made_under_a_setting_trains(name):
    def trained(block):
        api.fix_random_seed(0)
        X, optimizer = [rand(3, 2)], api.SGD(0.1)
        with block():
            model = api.PyTorchLSTM(2, 2)
            model = model.from_bytes(model.to_bytes()).copy()
        for inner in block, nullcontext:
            with inner() if "mode" in name or "grad" in name else nullcontext():
                Y, backprop = model.begin_update(X)
                backprop(Y)
                model.finish_update(optimizer)
        return model.predict(X)

    assert_same(trained(SETTINGS[name]), trained(nullcontext))


def interrupt_at_each_line(action, check):
    """Run the action again and again, with a KeyboardInterrupt one line later each time."""
    for target in count():
        lines = count()

        def trace(frame, event, argument, lines=lines, target=target):
            if event == "line" and next(lines) == target:
                raise KeyboardInterrupt
            return trace

        is_done = False
        with suppress(KeyboardInterrupt):
            sys.settrace(trace)
            try:
                action()
                is_done = True
            finally:
                sys.settrace(None)
        check()
        if is_done:
            return target


@pytest.fixture
def two_threads():
    with setting(torch.get_num_threads, torch.set_num_threads, 2)():
        yield


@pytest.mark.usefixtures("two_threads")
def test_an_interrupted_prediction_leaves_torch_as_it_was():
    module, X = torch.nn.Linear(2, 2), rand(3, 2)
    model = api.chain(api.Maxout(2, 2, normalize=True), api.PyTorchWrapper(module)).initialize()
    before = torch_state()

    def action():
        model.ops.gemm(model.predict(X), X, trans2=True)

    def check():
        assert torch_state() == before and module.training

    assert interrupt_at_each_line(action, check) > 200


def test_an_interrupted_use_params_restores_every_weight():
    wrapped = api.PyTorchWrapper(torch.nn.Linear(2, 2))
    model = api.chain(api.Linear(2, 2), api.chain(wrapped, api.Linear(2, 2))).initialize()
    X, optimizer = rand(3, 2), api.Adam(0.1)
    model.begin_update(X)[1](X)
    model.finish_update(optimizer)
    expected = model.predict(X)

    def action():
        with model.use_params(optimizer.averages):
            pass

    assert interrupt_at_each_line(action, lambda: assert_same(model.predict(X), expected)) > 50
    with model.use_params(optimizer.averages):
        assert not numpy.allclose(model.predict(X), expected)


linux = pytest.mark.skipif(sys.platform != "linux", reason="The limits are Linux's.")


@linux
def test_limits_on_memory_and_on_generating_code():
    code = """
        import ctypes, resource
        import numpy
        from torchinc import api

        X = numpy.random.default_rng(0).normal(size=(300, 96)).astype("f")
        window = api.chain(api.expand_window(), api.Maxout(96, 288, normalize=True))
        model = api.chain(window, api.Gelu(96, 96), api.Relu(96, 96)).initialize()

        def both_passes(X):
            Y, backprop = model.begin_update(X)
            return Y, backprop(Y)

        expected = both_passes(X.astype("d"))  # oneDNN has no float64, so it generates nothing.
        ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)  # PR_SET_MDWE, which Linux has from 6.3.
        numpy.testing.assert_allclose(both_passes(X), expected, atol=1e-3)

        ops, rows = api.NumpyOps(), numpy.ones((100_000, 4), "f")
        wide = api.chain(api.Relu(4096, 4), api.LayerNorm(4096)).initialize()
        lengths, huge = numpy.array([2**29], "i"), numpy.broadcast_to(rows[0, 0], (2**29, 1))
        device = api.TorchOps("cpu")
        calls = [
            lambda: wide.predict(rows),
            lambda: wide(rows, is_train=True),
            lambda: ops.backprop_reduce_sum(rows[:1], lengths),
            lambda: ops.gemm(rows, rows, trans2=True),
            lambda: api.L2Distance().get_grad(huge, huge),
            lambda: api.to_categorical(numpy.arange(100_000)),
            lambda: device.alloc2f(2**15, 2**15),
            lambda: device.xp.zeros((2**15, 2**15)),
            lambda: device.asarray(rows[:, :1]) * device.asarray(rows[:, 0]),
            lambda: device.asarray(rows) @ device.asarray(rows).T,
        ]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
        for number, call in enumerate(calls):
            try:
                call()
            except MemoryError:
                continue
            except RuntimeError:
                pass
            print(number)
        wide.predict(rows[:300])
    """
    assert run_code(code) == ""
