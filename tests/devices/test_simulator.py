"""The simulated accelerators, the testing tools, choosing a device, and foreign arrays."""

import pickle

import numpy
import pytest
import thinc.api
import torch
from backends import allowing_tf32, deterministic
from helpers import ints, rand, run, run_code
from layer_cases import build, randomize
from torch.utils.checkpoint import checkpoint

from torchinc import api, compat
from torchinc.testing import assert_same_on, check_gradients, count_activity


def layer(forward):
    return api.Model("custom", lambda model, X, is_train: forward(model.ops, X))


def test_an_old_torch_is_explained():
    code = """
        import torch.utils.backend_registration as registration
        vars(registration).pop("_setup_privateuseone_for_python_backend", None)
        from torchinc.api import TorchOps
        from torchinc.testing import check_gradients
        TorchOps("cpu").alloc1f(1)
        TorchOps("sim")
    """
    message = run_code(code, status=1).splitlines()[-1]
    assert message.startswith("ValueError: The simulated devices need torch 2.")
    assert f"this is {torch.__version__}." in message


def test_devices_do_not_mix():
    sim, mps = (api.TorchOps(name).alloc1f(2) for name in ("sim", "sim-mps"))
    with pytest.raises(RuntimeError, match="cpu and sim"):
        sim.tensor + torch.ones(2)
    with pytest.raises(ValueError, match="'sim-mps' and 'sim'"):
        sim + mps
    with pytest.raises(TypeError, match=r"Use \.cpu"):
        sim.tensor.numpy()


def test_sim_mps_lacks_what_mps_lacks():
    sim, mps = (api.TorchOps(name).xp.ones((2, 2), "f").tensor for name in ("sim", "sim-mps"))
    assert torch.mode(sim).values.tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="MPS doesn't implement"):
        torch.mode(mps)


def test_activity_is_counted():
    ops = api.TorchOps("sim")
    with count_activity() as activity:
        X = ops.asarray(rand(50))
        Y = X.reshape(5, 10).T + X[:5]
        list(X), Y.get()
    assert (activity.to_device, activity.launches, activity.to_host) == (1, 1, 2)


def test_optimizer_reads_nothing_per_parameter():
    with api.use_ops("torch", device="sim"):
        model = api.clone(api.Relu(3, 3), 10).initialize()
    model.begin_update(rand(2, 3))[1](rand(2, 3))
    with count_activity() as activity:
        model.finish_update(api.Adam())
    assert activity.to_host == 1


@pytest.mark.parametrize(
    "forward,device,error,message",
    [
        (lambda ops, X: (numpy.asarray(X) * 2, abs), "sim", AssertionError, "on the host"),
        (lambda ops, X: (X.astype("float64"), abs), "sim-mps", TypeError, "no float64"),
        (lambda ops, X: (X + (ops.name == "torch"), abs), "sim", AssertionError, "prediction 0"),
        (
            lambda ops, X: (X, lambda dY: dY * (ops.name == "torch")),
            "sim",
            AssertionError,
            "input gradient",
        ),
    ],
)
def test_assert_same_on_catches(forward, device, error, message):
    with pytest.raises(error, match=message):
        assert_same_on(device, layer(forward), rand(2, 3))


@pytest.mark.parametrize("name", ["chain", "LSTM deep", "HashEmbed", "PyTorchWrapper", "siamese"])
def test_check_gradients_passes_true_ones_and_changes_nothing(name):
    model, X = build(api, name)
    randomize(model)
    before = model.to_bytes(), numpy.random.get_state()[1].tolist()
    check_gradients(api.chain(model, api.Dropout(0.3)), X)
    assert (model.to_bytes(), numpy.random.get_state()[1].tolist()) == before
    assert not model.get_gradients()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("factor", [0, 1, 1.9])
def test_check_gradients_catches_wrong_ones(dtype, factor):
    def square(slope):
        return layer(lambda ops, X: ((X * X).astype(dtype), lambda dY: slope * X * dY))

    check_gradients(square(2), rand(3, 2))
    with pytest.raises(AssertionError, match="gradient of input array 0"):
        check_gradients(square(factor), rand(3, 2))


def test_check_gradients_refuses_to_check_nothing():
    with pytest.raises(AssertionError, match="Nothing to check"):
        check_gradients(api.noop(), ints(1))


@pytest.mark.skipif(compat.has_gpu, reason="needs a machine with no GPU")
@pytest.mark.parametrize(
    "request_",
    [api.require_gpu, api.MPSOps, lambda: api.TorchOps("cuda:1"), lambda: api.noop().to_gpu(0)],
)
def test_a_missing_device_is_explained(request_):
    with pytest.raises(ValueError, match=r"found: cpu\. (Install|Check|MPS needs)"):
        request_()
    assert not api.prefer_gpu()


def test_a_pickle_from_a_missing_device_opens_on_the_host():
    with api.use_ops("torch", device="sim"):
        model = api.Linear(2, 3).initialize()
    saved, expected = pickle.dumps(model), model.to_bytes()
    loaded = pickle.loads(saved.replace(b"\x8c\x03sim", b"\x8c\x03gpu"))
    assert loaded.ops.name == "numpy" and loaded.to_bytes() == expected


def test_a_simulated_device_serves_as_the_gpu(monkeypatch):
    monkeypatch.setenv("TORCHINC_DEVICE", "sim")
    with api.use_ops("numpy"):
        model = api.chain(api.Linear(2, 3), api.PyTorchWrapper(torch.nn.Linear(2, 2))).initialize()
        optimizer = api.Adam()
        for move in model.to_cpu, lambda: model.to_gpu(0):
            move()
            model.begin_update(rand(1, 3))[1](rand(1, 2))
            model.finish_update(optimizer)
        assert api.prefer_gpu() and api.get_torch_default_device().type == "sim"
    assert model.layers[1].shims[0].device == model.predict(rand(1, 3)).device
    assert {moment.device.type for moment in optimizer.mom1.values()} == {"sim"}


def test_device_from_the_command_line():
    code = "from thinc.api import noop; print(noop().ops.xp)"
    assert (
        run("-m", "torchinc", "run", "--device", "sim-mps", "-c", code) == "<torchinc.xp[sim-mps]>"
    )
    assert "Use one of" in run("-m", "torchinc", "run", "--device=gpu", "-c", code, status=2)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize(
    "convert", [api.xp2torch, api.torch2xp, api.NumpyOps().asarray, api.TorchOps("cpu").asarray]
)
def test_anything_with_dlpack_is_shared_unless_reversed(convert):
    X = numpy.arange(4, dtype="f")
    for source in X, Foreign(X), torch.from_numpy(X), api.TorchOps("cpu").asarray(X):
        assert numpy.shares_memory(numpy.from_dlpack(convert(source)), X)
    assert convert(Foreign(X[::-1])).tolist() == [3, 2, 1, 0]


def test_thincs_pickle_of_its_mps_backend_loads():
    saved = pickle.dumps(thinc.api.MPSOps(), protocol=2).replace(b"cthinc.", b"ctorchinc.")
    assert pickle.loads(saved).relu(numpy.array([-1, 2], "f")).tolist() == [0, 2]


@pytest.mark.parametrize(
    "device,refused,taken",
    [
        ("sim", lambda X: X.long() @ X.long(), lambda X: X @ X),
        ("sim", lambda X: X.int().addmm_(X.int(), X.int()), lambda X: X.half() @ X.half()),
        (
            "sim-mps",
            lambda X: X.long().scatter_reduce_(0, X.long(), X.long(), "amax"),
            lambda X: X.long().scatter_reduce_(0, X.long(), X.long(), "sum"),
        ),
    ],
)
@pytest.mark.parametrize("in_inference_mode", [False, True])
def test_dtypes_are_refused_by_operator(device, refused, taken, in_inference_mode):
    X = api.TorchOps(device).xp.ones((2, 2), "f").tensor
    with torch.inference_mode(in_inference_mode):
        assert taken(X).tolist() == taken(X.cpu()).tolist()
        with pytest.raises(NotImplementedError, match=r"doesn't implement \S+ for torch.int"):
            refused(X)


@pytest.mark.parametrize("in_inference_mode", [False, True])
@pytest.mark.parametrize(
    "action,uploads,reads,waits",
    [
        (lambda X: torch.ones(2).to(X.device), 1, 0, 1),
        (lambda X: torch.ones(2).to(X.device, non_blocking=True), 1, 0, 0),
        (lambda X: torch.tensor([1], device=X.device), 1, 0, 1),
        (lambda X: X[torch.tensor([1, 0])], 1, 0, 1),
        (lambda X: X[X > 0], 0, 1, 1),
        (lambda X: X.index_put_((X > 0,), torch.tensor(1.0)), 0, 0, 0),
        (lambda X: X.cpu(), 0, 1, 1),
        (lambda X: bool(X[0]), 0, 1, 1),
    ],
)
def test_waits_are_counted(action, uploads, reads, waits, in_inference_mode):
    X = api.TorchOps("sim").xp.ones(2, "f").tensor
    with count_activity() as activity, torch.inference_mode(in_inference_mode):
        action(X)
    assert (activity.to_device, activity.to_host, activity.waits) == (uploads, reads, waits)


def test_nondeterministic_operators_are_reported_or_refused():
    X = api.TorchOps("sim").xp.ones(2, "f").tensor
    with count_activity() as activity:
        X.index_add(0, X.long(), X), X.cumsum(0), X.long().scatter_add(0, X.long(), X.long())
    assert activity.nondeterministic == {"index_add", "cumsum"}
    with deterministic():
        with count_activity() as activity:
            X.index_add(0, X.long(), X)
        assert not activity.nondeterministic
        with pytest.raises(RuntimeError, match="cumsum does not have a deterministic"):
            X.cumsum(0)


def test_sim_multiplies_in_tf32_when_that_is_allowed():
    X = api.TorchOps("sim").asarray2f([[1 + 2**-11]]).tensor
    assert (X @ X).item() > 1
    with allowing_tf32():
        assert (X @ X).item() == 1


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_inference_tensors_keep_their_rules(name):
    ordinary = torch.ones(2, device=api.TorchOps(name).device)
    with torch.inference_mode():
        made, view = ordinary + 1, ordinary[:1]
        made += 1
    assert made.is_inference() and made[:1].is_inference() and not view.is_inference()
    assert made.clone().add_(view.add_(1)).tolist() == [5, 5]
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        made.add_(1)
    with pytest.raises(RuntimeError, match="cannot be saved for backward"):
        ordinary.requires_grad_() * made


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.LSTM])
def test_recurrent_modules_run_in_inference_mode(kind):
    module, X, device = kind(3, 4), torch.randn(5, 2, 3), api.TorchOps("sim").device
    expected = module(X)[0].detach()
    module.to(device)
    with torch.inference_mode():
        torch.testing.assert_close(module(X.to(device))[0].cpu(), expected)


def test_a_pickled_parameter_can_still_be_trained():
    module = torch.nn.Linear(2, 2).to(api.TorchOps("sim").device)
    module.bias.requires_grad_(False)
    twin = pickle.loads(pickle.dumps(module))
    assert [each.requires_grad for each in twin.parameters()] == [True, False]


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_activation_checkpointing_works_once_there_is_a_simulated_device(device):
    api.TorchOps("sim")
    X = torch.ones(2, device=device, requires_grad=True)
    checkpoint(torch.square, X, use_reentrant=False).sum().backward()
    assert X.grad.tolist() == [2, 2]
