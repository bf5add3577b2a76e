"""Ranges, the profiler, mixed precision and a process group, on each device."""

import pickle

import pytest
import rank_jobs
import torch
from backends import DEVICES
from helpers import assert_same, rand
from ranks import finish, ranks

from torchinc import api
from torchinc.profiling import profile


def light_then_heavy(device):
    """A model whose second layer has by far the more work, and its input."""
    width = 2048 if device in ("cuda", "mps") else 16
    with api.use_ops("torch", device=device):
        light, heavy = api.Linear(width, 1), api.Linear(width, width)
        light.name, heavy.name = "light", "heavy"
        model = api.chain(light, heavy).initialize()
    X = model.ops.asarray(rand(8 * width, 1))
    model.predict(X)  # Libraries load on first use.
    return model, X


def test_ranges_hold_the_devices_work(device):
    model, X = light_then_heavy(device)
    for layer in model.layers:
        api.with_nvtx_range(layer)
    with torch.profiler.profile() as profiler:
        Y, backprop = model.begin_update(X)
        backprop(Y).get()
    on_host = [each for each in profiler.events() if each.device_type.name == "CPU"]
    ranges = {each.name: each for each in on_host if each.name.startswith(("light", "heavy"))}
    assert set(ranges) == {f"{a} {b}" for a in ("light", "heavy") for b in ("forward", "backprop")}
    assert all(each.cpu_children for each in ranges.values())
    if device == "cuda":
        light, heavy = (ranges[f"{name} forward"].device_time_total for name in ("light", "heavy"))
        assert heavy > light > 0


def test_the_profilers_device_times(device, monkeypatch):
    monkeypatch.setenv("TORCHINC_FUSION", "0")  # So that each layer has a row.
    model, X = light_then_heavy(device)
    with profile(model) as report:
        Y = model.predict(X)
    costs = {row.name.partition("#")[0]: row.forward for row in report.rows}
    light, heavy = costs["light"], costs["heavy"]
    if device not in ("cuda", "mps"):
        assert heavy.calls == 1 and heavy.device_time is None
        pytest.skip("Only a real GPU has device times.")
    assert heavy.device_time > light.device_time > 0
    assert heavy.memory > Y.nbytes / 2


def test_mixed_precision(device):
    if device != "cuda":
        pytest.skip("It needs CUDA.")
    module, dtypes = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)), set()
    module[0].register_forward_hook(lambda module, inputs, output: dtypes.add(output.dtype))
    scaler, optimizer = api.PyTorchGradScaler(True, init_scale=1024), api.Adam(0.05)
    with api.use_ops("torch", device=device):
        model = api.PyTorchWrapper_v2(module, mixed_precision=True, grad_scaler=scaler)
    X = model.ops.asarray(rand(16, 8))

    def step(magnification=1.0):
        Y, backprop = model.begin_update(X)
        backprop((Y - X) * (magnification / len(X)))
        model.finish_update(optimizer)
        return float(((Y - X) ** 2).sum())

    losses = [step() for _ in range(30)]
    assert dtypes == {torch.float16} and losses[-1] < losses[0] / 2
    before = model.to_bytes()
    step(1e9)
    assert model.to_bytes() == before and scaler._scale.item() == 512
    assert scaler.scale(X.tensor.half()).dtype == torch.float32


@pytest.mark.slow
@pytest.mark.parametrize("device", [name for name in DEVICES if name in ("cuda", "mps", "sim")])
def test_a_group_of_one_rank(device, tmp_path):
    job = rank_jobs.__file__, "alone_in_a_group", tmp_path
    with ranks(1, *job, WORLD_SIZE="1", TORCHINC_DEVICE=device) as (process,):
        finish(process)
    backend, text, weights = pickle.loads((tmp_path / "0").read_bytes())
    uses_nccl = device == "cuda" and torch.distributed.is_nccl_available()
    assert (backend, text) == ("nccl" if uses_nccl else "gloo", "text")
    model = rank_jobs.build(0)
    rank_jobs.backpropagate(model, rank_jobs.batches()[1])
    model.finish_update(api.SGD(0.1))
    assert_same(weights, rank_jobs.weights(model))
