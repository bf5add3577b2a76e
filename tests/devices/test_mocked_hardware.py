"""What CUDA, MPS and NCCL need of us, with mocks that behave as their sources say."""

import atexit
from types import SimpleNamespace
from unittest.mock import Mock

import numpy
import pytest
import torch
import torch.distributed as dist
from backends import allowing_tf32
from helpers import assert_same, ints, rand
from packaging.version import Version
from torch.utils._python_dispatch import TorchDispatchMode

from torchinc import api, checkpoint, compat, distributed
from torchinc._arrays.lookup import default_device
from torchinc.distributed import _group
from torchinc.profiling import profile
from torchinc.testing import assert_same_on


class Intercepting(TorchDispatchMode):
    """Gives each operator to `handle(name, func, args, kwargs)`, whose None means to run it."""

    def __init__(self, handle):
        super().__init__()
        self.handle = handle

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = self.handle(func.overloadpacket.__name__, func, args, kwargs or {})
        return func(*args, **kwargs or {}) if result is None else result


def pretending(device):
    """A backend that says that it is on this device, and can't compute."""
    ops = api.TorchOps("cpu")
    ops.device = torch.device(device)
    return ops


@pytest.fixture
def choose():
    """`set_current_ops`, until the end of the test."""
    with api.use_ops("numpy"):
        yield api.set_current_ops


def test_no_integers_are_scattered_with_atomics_that_mps_lacks():
    def refuse(name, func, args, kwargs):
        assert not (name.startswith("scatter_reduce") and not args[0].is_floating_point())

    with api.use_ops("torch", device="sim-mps"), Intercepting(refuse):
        ops = api.get_current_ops()
        X = ops.alloc2f(3, 2)
        X[ints(2, 0, 2)] = ops.asarray2f([[1, 6], [3, 4], [5, 2]])
        X[numpy.array([False, True, False])] = ops.asarray1f([7, 1])
        assert X.tolist() == [[3, 4], [7, 1], [5, 2]]
        assert ops.reduce_max(X, ints(2, 1))[1].tolist() == [[1, 0], [0, 0]]
        model = api.uniqued(api.HashEmbed(2, 9, column=0)).initialize()
        Y = model.predict(ops.asarray(ints(5, 3, 5).reshape(3, 1))).tolist()
        assert Y[0] == Y[2] != Y[1]


@pytest.mark.parametrize("dtype", ["int32", "uint64", "bool"])
def test_integer_products_are_left_to_the_host_on_cuda(dtype):
    X = numpy.arange(6).reshape(2, 3).astype(dtype)
    on_device = api.TorchOps("sim").asarray(X)

    def refuse(name, func, args, kwargs):
        if name in ("mm", "bmm", "dot", "mv") and not args[0].is_floating_point():
            raise NotImplementedError(""""addmm_cuda" not implemented for 'Long'""")

    for product in (
        lambda x: x @ x.T,
        lambda x: x.dot(x[1]),
        lambda x: numpy.einsum("ij,kj->ik", x, x),
        lambda x: numpy.tensordot(x, x, (0, 0)),
    ):
        with Intercepting(refuse), pytest.warns(UserWarning, match="ran on the host"):
            assert_same(product(on_device).get(), product(X))


def test_layer_norm_avoids_the_mps_kernel_that_drops_small_variances():
    def flawed(name, func, args, kwargs):
        if name == "native_layer_norm" and not args[0].is_cpu:
            X, _, gain, bias, epsilon = args
            mean, variance = X.mean(-1, keepdim=True), X.var(-1, correction=0, keepdim=True)
            scale = (variance * (variance >= 1e-6) + epsilon).rsqrt()
            return (X - mean) * scale * gain + bias, mean, scale

    for model in api.LayerNorm(8), api.chain(api.LayerNorm(8), api.LayerNorm(8)):
        with Intercepting(flawed):
            assert_same_on("sim-mps", model.initialize(), rand(5, 8) / 2000, rtol=1e-3, atol=1e-2)


def test_pooling_adds_no_floats_with_atomics():
    """Integers, such as counts of rows, come to the same sum in any order."""

    def refuse(name, func, args, kwargs):
        assert not (name.startswith(("index_add", "scatter_add")) and args[0].is_floating_point())

    ops, X, lengths = api.TorchOps("sim"), rand(6, 3), ints(2, 0, 4, 0)
    for name in "reduce_sum", "reduce_mean", "softmax_sequences":
        with Intercepting(refuse):
            result = getattr(ops, name)(X, lengths)
        assert_same(result.get(), getattr(api.NumpyOps(), name)(X, lengths))


@allowing_tf32()
def test_tf32_is_off_for_each_product_and_is_put_back():
    model, X, seen = api.chain(api.Linear(3, 4), api.Relu(3, 3)).initialize(), rand(2, 4), set()
    wrapped = api.with_padded(api.PyTorchRNNWrapper(torch.nn.RNN(4, 2)))

    def look(name, func, args, kwargs):
        if name in ("mm", "addmm") and not args[0].is_cpu:
            seen.add((torch.backends.cuda.matmul.fp32_precision, rnn.fp32_precision))

    with api.use_ops("torch", device="sim"):
        on_device, rnn = api.Linear(3, 4).initialize(), torch.backends.cudnn.rnn
    with Intercepting(look):
        on_device.begin_update(X)[1](rand(2, 3))
        assert seen == {("ieee", "tf32")}
        seen.clear()
        assert_same_on("sim", model, X)
        assert_same_on("sim", wrapped, [X])
        assert seen == {("ieee", "ieee")}
    assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("device,can_queue", [("sim", True), ("sim-mps", False)])
def test_uploads_block_only_where_they_must_and_ids_are_not_read_back(device, can_queue):
    ops, uploads, reads = api.TorchOps(device), [], []

    def note(name, func, args, kwargs):
        if name == "_to_copy" and args[0].is_cpu and kwargs.get("device") == ops.device:
            uploads.append(kwargs.get("non_blocking", False))
        elif name == "_to_copy" and kwargs.get("device") == torch.device("cpu"):
            reads.append(args[0].shape)

    with Intercepting(note):
        table, ids = ops.asarray(rand(5, 2)), ops.asarray(ints(4, 0, 1, 1).reshape(2, 2))
        ops.gather_add(table, ids), table[ids], table[ids[:, 0]]
        ops.scatter_add(table, ops.asarray(ints(-1, 3)), table[:2])
        api.to_categorical(ids[0], 5)
        table[table < 0] = 0
    assert uploads == [can_queue] * 3 and reads == []
    for wrong in ids + 1, ops.asarray2i([[5]]), ops.asarray2i([[-6]]):
        for use in table.__getitem__, lambda ids: ops.gather_add(table, ids):
            with pytest.raises(IndexError):
                use(wrong)


def test_pinned_memory_is_not_left_for_cuda_to_read_later(monkeypatch):
    ops, uploads = api.TorchOps("sim"), []
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda tensor: True)
    with Intercepting(lambda name, func, args, kwargs: uploads.append(kwargs.get("non_blocking"))):
        ops.asarray(rand(2))
    assert uploads and not any(uploads)


@pytest.mark.parametrize("rest", [(), (slice(None, None, -1),)])
def test_assigning_through_an_index_costs_only_what_it_picks(rest):
    X, sizes = api.TorchOps("sim").alloc2f(1000, 4), []

    def note(name, func, args, kwargs):
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not (func.is_view or name == "index_put_"):
            sizes.append(result.numel())
        return result

    values = rand(3, 4)
    with Intercepting(note):
        X[(ints(7, 999, -1), *rest)] = values
    assert max(sizes) <= values.size
    assert_same(X[(ints(7, 999), *rest)].get(), values[::2])


def test_a_gpu_with_too_old_a_driver_is_no_gpu(monkeypatch, choose):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(compat, "has_torch_cuda_gpu", True)
    monkeypatch.setattr(compat, "has_torch_mps_gpu", False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert not api.prefer_gpu()
    assert api.TorchOps().device.type == "cpu"


@pytest.mark.parametrize("version", ["2.4.1", "2.9.1", "2.10.0a0+git1", "2.13.0"])
def test_mps_is_chosen_only_if_it_has_embedding_bag(monkeypatch, choose, version):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(compat, "has_torch_mps_gpu", True)
    monkeypatch.setattr(compat, "torch_version", Version(version))
    monkeypatch.setattr("torchinc.backends._devices.MPSOps", lambda: pretending("mps"))
    is_fit = version.startswith("2.1")
    assert api.prefer_gpu() == is_fit
    assert (api.get_current_ops().name, default_device()) == (
        ("torch", "mps") if is_fit else ("numpy", "cpu")
    )
    if not is_fit:
        for use_gpu in api.require_gpu, api.noop().to_gpu:
            with pytest.raises(ValueError, match=r"embedding_bag.*pip install 'torch>=2\.10'"):
                use_gpu(0)


def test_a_checkpoint_has_the_generator_of_the_backends_gpu(monkeypatch, choose, tmp_path):
    model, current, restored = api.Linear(2, 2).initialize(), torch.device("cuda", 0), {}
    monkeypatch.setattr(
        torch.cuda, "get_rng_state", lambda device=current: torch.ByteTensor([device.index])
    )
    monkeypatch.setattr(
        torch.cuda,
        "set_rng_state",
        lambda state, device=current: restored.update({device.index: state.item()}),
    )
    choose(pretending("cuda:1"))
    checkpoint.save_checkpoint(tmp_path / "state", model, api.Adam())
    checkpoint.load_checkpoint(tmp_path / "state", model, api.Adam())
    assert restored == {1: 1}


def test_the_profiler_on_mps_waits_and_times_no_event(monkeypatch):
    mps = Mock(["synchronize", "current_allocated_memory"])
    mps.current_allocated_memory.return_value = 0
    monkeypatch.setattr(torch, "get_device_module", lambda device: mps)

    def allocating(model, X, is_train):
        mps.synchronize.reset_mock()
        mps.current_allocated_memory.return_value += 64
        return X, None

    model = api.Model("allocating", allocating, ops=pretending("mps"))
    with profile(model) as report:
        model.predict(0)
        assert mps.synchronize.called
    cost = next(row for row in report.rows if "allocating" in row.name).forward
    assert cost.memory == 64 and 0 < cost.device_time < 1


@pytest.fixture
def rank_one(monkeypatch, choose):
    """The second of two ranks on a machine with GPUs. Gives what it asks of torch."""
    asked = SimpleNamespace(gpus=[], backends=[], at_exit=[])
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    store = dist.HashStore()
    store.set("default_pg/torchinc/meeting address/0", "")  # The other rank is there.
    monkeypatch.setattr(dist, "rendezvous", lambda *_, **__: iter([(store, 1, 2)]))
    monkeypatch.setattr(_group, "require_gpu", asked.gpus.append)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    monkeypatch.setattr(dist, "init_process_group", lambda name, **_: asked.backends.append(name))
    monkeypatch.setattr(atexit, "register", asked.at_exit.append)
    choose(pretending("cuda:0"))
    return asked


def test_a_rank_does_not_wait_at_exit_to_leave_an_nccl_group(rank_one):
    distributed.init()
    assert (rank_one.backends, rank_one.at_exit) == (["nccl"], [])


@pytest.mark.parametrize("chosen,first,taken", [(0, -1, 1), (1, -1, 1), (3, -1, 3), (0, 2, 3)])
def test_which_gpu_a_rank_takes(rank_one, choose, chosen, first, taken):
    choose(pretending(f"cuda:{chosen}"))
    distributed.init(gpu_id=first)
    assert rank_one.gpus == [taken]


def test_gloo_serves_where_torch_has_no_nccl(rank_one, monkeypatch):
    monkeypatch.setattr(dist, "is_nccl_available", lambda: False)
    distributed.init()
    assert rank_one.backends == ["gloo"] and len(rank_one.at_exit) == 1


def test_tensors_go_to_the_gpu_in_a_group_whose_backend_torch_chose(monkeypatch):
    monkeypatch.setattr(dist, "get_backend", lambda: "undefined")
    monkeypatch.setattr(dist, "get_backend_config", lambda: "cuda:nccl")
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    assert _group.wire_device() == torch.device("cuda", 1)


def test_running_out_of_memory_is_not_called_lost_contact():
    with pytest.raises(torch.cuda.OutOfMemoryError), _group.communicating():
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
