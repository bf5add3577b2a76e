"""Calls that fall back to the host, numpy's own functions on device arrays, and `xp.random`."""

import copy
import io
import pickle
import warnings

import numpy
import pytest
import torch
from beside_numpy import HOST_WARNING, Twins, assert_like_numpy, sample

from torchinc._arrays.host_fallback import with_host_fallback
from torchinc.api import TorchOps


@pytest.fixture
def twins(ops):
    generator = numpy.random.default_rng(0)
    a, b = (sample(generator, (3, 4), "float32") for _ in range(2))
    return Twins(ops, a=a, b=b, i=numpy.array([0, 2, 1]))


@pytest.mark.parametrize(
    "line,name",
    [
        ("r = xp.percentile(a, [10, 50], axis=0)", "numpy.percentile"),
        ("r = xp.histogram(a, 3)", "numpy.histogram"),
        ("r = xp.block([[a, b], [b, a]])", "numpy.block"),
        ("r = xp.unique_counts(a)", "numpy.unique_counts"),
        ("r = xp.apply_along_axis(numpy.cumsum, 0, a)", "numpy.apply_along_axis"),
        ("r = xp.linalg.matrix_rank(a)", "numpy.linalg.matrix_rank"),
        ("r = xp.linalg.eigvals(a[:2, :2])", "numpy.linalg.eigvals"),
        ("r = xp.fft.hfft(a)", "numpy.fft.hfft"),
        ("r = a.sum(where=a > 0, initial=1)", "numpy.sum"),
        ("r = xp.cbrt(a), 1", "numpy.cbrt"),
        ("r = divmod(a, 2)", "numpy.divmod"),
        ("r = xp.add.reduceat(a, i)", "numpy.add.reduceat"),
        ("r = xp.subtract.reduce(a)", "numpy.subtract.reduce"),
        ("r = i.choose(a[:, :3])", "choose"),
        # These write, or give views.
        ("r = xp.cbrt(a, out=b[::-1]); r += 1", "numpy.cbrt"),
        ("r = xp.cbrt(a[0], a[1]); r += 1", "numpy.cbrt"),
        ("r = xp.nanmax(a, 0, b[0]); r += 1", "numpy.nanmax"),
        ("r = xp.modf(a, out=(a, b))[1] is b", "numpy.modf"),
        ("xp.negative.at(a.T, (i, i))", "numpy.negative.at"),
        ("r = xp.real_if_close(a); r += 1", "numpy.real_if_close"),
        ("a[2, 1] = 0; r = xp.trim_zeros(a[::-1, 1]); r += 1", "numpy.trim_zeros"),
        ("r = xp.ix_(i, i)[0]; r += 1", "numpy.ix_"),
    ],
)
@pytest.mark.parametrize("through_numpy", [False, True])
def test_the_fallback_acts_as_numpy_and_warns_once(twins, line, name, through_numpy):
    xp = numpy if through_numpy else twins.ops.xp
    with pytest.warns(UserWarning, match=f"{name} ran on the host") as seen:
        exec(line, {"xp": xp, "numpy": numpy}, copy.deepcopy(twins.device))
    assert [each.filename for each in seen] == ["<string>"]
    assert twins.run(line, xp)


@pytest.mark.parametrize(
    "line",
    [
        "r = numpy.concatenate([numpy.ones((1, 4), 'f'), a]), numpy.sum(a, 0), numpy.shape(a)",
        "r = numpy.linalg.norm(a, axis=1), numpy.argsort(a[0], kind='stable'), numpy.add.reduce(a)",
        "host = numpy.zeros((3, 4)); numpy.copyto(host, a); r = host.tolist(); del host",
        "r = numpy.zeros(2, like=a), numpy.shares_memory(a[0], a[1]), numpy.may_share_memory(a, a)",
        "r = xp.linspace(0, 1, 3), xp.tri(2), xp.triu_indices(3), xp.mgrid[:2, :2], xp.hanning(3)",
        "r = xp.vectorize(lambda x, y: x + y)(a, y=b)",
        "r = a[::-1].strides, a.T[::-2].strides",
        "xp.random.seed(1); r = xp.random.beta(1, 2, 3), xp.random.permutation(a)",
        "xp.random.seed(1); xp.random.shuffle(a[::-1]); r = xp.random.choice(i, 2)",
        "xp.random.set_state(xp.random.get_state()); xp.random.RandomState(1).shuffle(a)",
        "r = xp.random.default_rng(1).permuted(a, axis=1, out=a) is a",
        "r = xp.random.default_rng(1).random(out=a, dtype='float32')",
        "r = xp.random.Generator(xp.random.PCG64(1)).integers(0, i + 1)",
        "r = isinstance(xp.random.default_rng(), xp.random.Generator)",
        "r = [1, 2, 3, 4]; xp.random.default_rng(1).shuffle(r)",
        "numpy.random.seed(1); numpy.random.shuffle(a); numpy.random.shuffle(b.T[::-1])",
    ],
)
def test_calls_with_nothing_to_warn_of(twins, line):
    assert twins.run(line)
    assert not twins.took_host_route


def test_saving_and_loading_are_quiet(ops):
    file, expected = io.BytesIO(), numpy.arange(3, dtype="f")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        numpy.save(file, ops.asarray(expected))
        file.seek(0)
        assert_like_numpy(ops, ops.xp.load(file), expected)


@pytest.mark.filterwarnings(f"ignore:{HOST_WARNING}")
def test_what_belongs_on_the_host_stays_there(ops):
    array, out = ops.asarray([1.0, 8.0], "float32"), numpy.zeros(2, "f")
    assert numpy.cbrt(array, out=out) is out and out.tolist() == [1, 2]
    assert numpy.where(array > 1, "big", "small").tolist() == ["small", "big"]


def test_xp_has_numpys_names_and_no_others(ops):
    for module, ours in (numpy, ops.xp), (numpy.linalg, ops.xp.linalg), (numpy.fft, ops.xp.fft):
        assert [name for name in module.__all__ if name[0] != "_" and not hasattr(ours, name)] == []
    assert [name for name in numpy.random.__all__ if not hasattr(ops.xp.random, name)] == []
    assert not hasattr(ops.xp, "softmax")


def test_xps_functions_pickle_as_numpys_do(ops):
    for function in ops.xp.tanh, ops.xp.flip, ops.xp.asarray, ops.xp.linspace, ops.xp.linalg.norm:
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "error,kind",
    [
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), MemoryError),
        (torch.cuda.OutOfMemoryError("Tried to allocate 2 GiB"), torch.cuda.OutOfMemoryError),
        (RuntimeError("MPS backend out of memory"), RuntimeError),
        (RuntimeError("CUDA error: operation not supported"), RuntimeError),
        (RuntimeError("Some fault of torch's"), RuntimeError),
        (TypeError("Some fault of the implementation's"), TypeError),
        (TypeError("helper got an unexpected keyword argument 'dim'"), TypeError),
        (TypeError("helper takes 1 positional argument but 2 were given"), TypeError),
        (TypeError("this type is not supported"), TypeError),
        (RuntimeError("torch doesn't support that shape"), RuntimeError),
    ],
)
def test_a_failure_is_not_covered_by_the_fallback(ops, error, kind):
    def implementation(xp, array, out):
        raise error

    array = ops.asarray([1.0, 2.0], "float32")
    with pytest.raises(kind, match=str(error)):
        with_host_fallback(ops.xp, "negative", numpy.negative, implementation)(array, out=array)
    assert array.tolist() == [1, 2]


@pytest.mark.parametrize(
    "error",
    [
        NotImplementedError(),
        RuntimeError(""""neg_cpu" not implemented for 'UInt32'"""),
        RuntimeError("MPS device does not support negative for this input"),
    ],
)
def test_a_missing_kernel_leads_to_the_host(ops, error):
    def implementation(xp, array):
        raise error

    with pytest.warns(UserWarning, match=HOST_WARNING):
        result = with_host_fallback(ops.xp, "negative", numpy.negative, implementation)(
            ops.asarray([1, 2])
        )
    assert result.tolist() == [-1, -2]


def test_two_devices_do_not_mix():
    here, there = TorchOps("cpu").alloc1f(2), TorchOps("sim").alloc1f(2)
    for func in numpy.add, numpy.dot, numpy.convolve:
        with pytest.raises(ValueError, match="Cannot mix arrays"):
            func(here, there)


# Once found in plugins, or beside what was.


@pytest.mark.parametrize(
    "line",
    [
        "r = a[:, ::-1].reshape(-1); r *= 0",
        "r = xp.take(a, a[:, 0] > 0, axis=0)",
        "r = a[xp.asarray(1)]; r *= 0",
        "numpy.random.RandomState(0).shuffle(a)",
        "r = xp.transpose(a, axes=(1, 0))",
        "xp.place(a, a > 1, [-1])",
    ],
)
def test_silent_differences_that_were(twins, line):
    assert twins.run(line)
    assert not twins.took_host_route


def test_take_along_axis_needs_indices_of_the_same_rank(twins):
    assert not twins.run("xp.take_along_axis(a, a.argmax(1), 1)")
