"""The ops' gradients, and what they make of awkward or bad arguments."""

import layouts
import numpy
import pytest
import torch
from backends import BACKENDS, backend, has_float64
from helpers import assert_same, finite_differences, ints, keys, rand
from numpy.testing import assert_allclose, assert_array_equal

from torchinc.api import LSTM, CupyOps, NumpyOps, compounding, torch2xp, xp2torch

OPS = NumpyOps()
LENGTHS = ints(3, 1, 2)


@pytest.fixture(scope="module", params=BACKENDS)
def every_backend(request):
    global OPS
    OPS = backend(request.param)
    yield request.param
    OPS = NumpyOps()


def assert_gradient(backend_name, actual, objective, array):
    """Finite differences are taken on the host, as they need float64, which MPS lacks."""
    global OPS
    chosen, OPS = OPS, NumpyOps()
    expected, OPS = finite_differences(objective, array), chosen
    assert_allclose(actual, expected, atol=1e-7 if has_float64(backend_name) else 1e-5)


def activation(name, inputs="X"):
    def backprop(dY, X, Y):
        return getattr(OPS, f"backprop_{name}")(dY, *({"X": X, "Y": Y}[key] for key in inputs))

    return lambda X: getattr(OPS, name)(X), backprop


def picking(name, *extra):
    def forward(X):
        return getattr(OPS, name)(X, LENGTHS)

    def backprop(dY, X, Y):
        return getattr(OPS, f"backprop_{name}")(dY, forward(X)[1], *extra)

    return lambda X: forward(X)[0], backprop


PLAIN = "relu_k hard_sigmoid hard_tanh hard_swish hard_swish_mobilenet dish mish gelu gelu_approx"
# Each op as a function of X, (6, 4), with its gradient as a function of dY, X and Y.
PAIRS = {
    **{name: activation(name) for name in PLAIN.split()},
    "relu": activation("relu", "Y"),
    "sigmoid": activation("sigmoid", "Y"),
    "swish": activation("swish", "XY"),
    "falling clipped_linear": (
        lambda X: OPS.clipped_linear(X, -0.5, 0.3),
        lambda dY, X, Y: OPS.backprop_clipped_linear(dY, X, -0.5, 0.3),
    ),
    "softmax": (
        lambda X: OPS.softmax(X, temperature=2),
        lambda dY, X, Y: OPS.backprop_softmax(Y, dY, temperature=2),
    ),
    "softmax_sequences": (
        lambda X: OPS.softmax_sequences(X, LENGTHS),
        lambda dY, X, Y: OPS.backprop_softmax_sequences(dY, Y, LENGTHS),
    ),
    "seq2col": (
        lambda X: OPS.seq2col(X, 2, lengths=LENGTHS),
        lambda dY, X, Y: OPS.backprop_seq2col(dY, 2, lengths=LENGTHS),
    ),
    "maxout": (
        lambda X: OPS.maxout(X[:, None])[0],
        lambda dY, X, Y: OPS.backprop_maxout(dY, OPS.maxout(X[:, None])[1], 4)[:, 0],
    ),
    "reduce_sum": (
        lambda X: OPS.reduce_sum(X, LENGTHS),
        lambda dY, X, Y: OPS.backprop_reduce_sum(dY, LENGTHS),
    ),
    "reduce_mean": (
        lambda X: OPS.reduce_mean(X, LENGTHS),
        lambda dY, X, Y: OPS.backprop_reduce_mean(dY, LENGTHS),
    ),
    "reduce_max": picking("reduce_max", LENGTHS),
    "reduce_first": picking("reduce_first"),
    "reduce_last": picking("reduce_last"),
}


LAYOUTS = {**layouts.LAYOUTS, "tensor": lambda X: torch.from_numpy(X.copy())}


@pytest.mark.parametrize("name", PAIRS)
def test_gradient_is_true(every_backend, name):
    forward, backprop = PAIRS[name]
    X = rand(6, 4, dtype="float64") * 3
    Y = forward(X)
    dY = rand(*Y.shape, dtype="float64")
    assert_gradient(every_backend, backprop(dY, X, Y), lambda: (forward(X) * dY).sum(), X)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("dirs", [1, 2])
def test_lstm_gradient_is_true(every_backend, depth, dirs):
    size = LSTM(2 * dirs, 3, depth=depth, bi=dirs == 2).initialize().get_param("LSTM").size
    params, X, dY = (rand(*shape, dtype="float64") for shape in [(size,), (8, 3), (8, 2 * dirs)])
    inputs = params, rand(depth, dirs, 2), rand(depth, dirs, 2), X, ints(3, 2, 2, 1)
    gradients = OPS.backprop_lstm(dY, inputs[-1], params, OPS.lstm_forward_training(*inputs)[1])
    for array, gradient in zip((X, params), gradients):
        assert_gradient(
            every_backend, gradient, lambda: (OPS.lstm_forward_inference(*inputs) * dY).sum(), array
        )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", PAIRS)
def test_layout_does_not_matter(every_backend, name, layout):
    (forward, backprop), lay, X = PAIRS[name], LAYOUTS[layout], rand(6, 4)
    Y = forward(X)
    dY = rand(*Y.shape)
    assert_allclose(forward(lay(X)), Y, atol=1e-6)
    assert_allclose(backprop(lay(dY), lay(X), lay(Y)), backprop(dY, X, Y), atol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_of_ids_and_weights_does_not_matter(every_backend, layout):
    ids, table, rows = keys(5), rand(4, 3), ints([0, 1], [3, 3])
    calls = {"hash": (ids, 1), "ngrams": (2, ids), "gather_add": (table, rows)}
    calls["affine"] = rand(300, 70), rand(70, 70) / 9, rand(70)
    for name, args in calls.items():
        laid = [LAYOUTS[layout](arg) if isinstance(arg, numpy.ndarray) else arg for arg in args]
        assert_same(getattr(OPS, name)(*laid), getattr(OPS, name)(*args))


WRITERS = {
    "relu": lambda X: OPS.relu(X, inplace=True),
    "softmax": lambda X: OPS.softmax(X, inplace=True),
    "backprop_hard_tanh": lambda X: OPS.backprop_hard_tanh(X, numpy.eye(3) * 2, inplace=True),
    "gemm": lambda X: OPS.gemm(numpy.eye(3), numpy.eye(3), out=X),
    "scatter_add": lambda X: OPS.scatter_add(X, ints(0, 0), numpy.ones((2, 3))),
    "clip_gradient": lambda X: OPS.clip_gradient(X, 0.1),
    "position_encode": lambda X: OPS.position_encode(3, 3, out=X),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("view", [numpy.s_[::2, 1:4], numpy.s_[4:1:-1, 2:5]])
def test_writing_in_place_reaches_the_view_and_nothing_else(every_backend, name, view):
    whole = rand(6, 6)
    expected = whole.copy()
    expected[view] = WRITERS[name](whole[view].copy())
    assert not numpy.array_equal(expected, whole)
    WRITERS[name](whole[view])
    assert_allclose(whole, expected, atol=1e-6)


# thinc ignores `inplace` for these two, and so takes read-only arrays.
@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"softmax", "backprop_hard_tanh"}))
def test_read_only_arrays_are_not_written(name, monkeypatch):
    monkeypatch.setitem(globals(), "OPS", NumpyOps())
    with pytest.raises(ValueError, match="read-only"):
        WRITERS[name](layouts.read_only(rand(3, 3)))


@pytest.mark.parametrize(
    "name,args,error,message",
    [
        ("gemm", (rand(2, 3), rand(4, 2)), ValueError, "width 3, where 4"),
        ("gemm", (rand(2, 3), rand(3, 2), rand(1, 3)), ValueError, "'out' should have shape"),
        ("affine", (rand(2, 3), rand(4, 3), rand(5)), ValueError, r"\(2, 4\) and \(5,\)"),
        ("gather_add", (rand(4, 3), ints([4])), IndexError, "index 4 is out of bounds"),
        ("gather_add", (rand(4, 3), ints([-1])), IndexError, "index -1 is out of bounds"),
        ("gather_add", (rand(4, 3), rand(1, 1)), IndexError, "must be integers"),
        ("scatter_add", (rand(4, 3), ints(4), rand(1, 3)), IndexError, "out of bounds"),
        ("scatter_add", (rand(4, 3), ints(1, 2), rand(3, 3)), ValueError, "don't fit"),
        ("backprop_maxout", (rand(1, 1), ints([-1]), 2), IndexError, "out of bounds"),
        ("backprop_maxout", (rand(2, 1), ints([0]), 2), ValueError, "incompatible shapes"),
        ("backprop_reduce_sum", (rand(2, 3), ints(1, 1, 1)), ValueError, "for 3 sequences"),
        ("reduce_sum", (rand(2, 3), numpy.array([2**62] * 4)), IndexError, "must sum up"),
        ("reduce_sum", (rand(2, 3), [0.5, 1.5]), ValueError, "whole numbers"),
        ("unflatten", (rand(4, 3), ints(3, 3)), IndexError, "must sum up"),
        ("unflatten", (rand(4, 3), ints(3, -1)), ValueError, ">= 0"),
        ("unpad", (rand(2, 3, 1), [1, 1, 1]), IndexError, "don't fit"),
        ("backprop_seq2col", (rand(2, 4), 1), ValueError, "not that of a window"),
        ("hash", (keys(2), -1), OverflowError, "seed"),
        ("minibatch", (0, [1]), ValueError, "at least 1"),
        ("minibatch", ([1], [1, 2]), ValueError, "ran out"),
    ],
)
def test_bad_arguments_are_named(every_backend, name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(OPS, name)(*args)


def test_empty_input(every_backend):
    assert_same(OPS.reduce_mean(rand(0, 3), ints(0, 0)), numpy.zeros((2, 3), "float32"))
    assert_same(OPS.hash(keys(0), 1), numpy.zeros((0, 4), "uint32"))
    assert_same(OPS.ngrams(2, keys(0)), keys(0))
    assert_same(OPS.maxout(rand(0, 2, 3)), (rand(0, 2), numpy.zeros((0, 2), "int32")))
    assert_same(OPS.seq2col(rand(0, 2), 1), rand(0, 6))


def test_fractional_batch_sizes_lose_nothing():
    batches = NumpyOps().minibatch(compounding(4, 32, 1.001), list(range(1000)))
    assert [item for batch in batches for item in batch] == list(range(1000))


def test_dropout_mask_follows_numpys_seed():
    masks = []
    for seed in 1, 1, 2:
        numpy.random.seed(seed)
        masks.append(NumpyOps().get_dropout_mask((300, 300), 0.2))
    assert_array_equal(masks[0], masks[1])
    assert (masks[0] != masks[2]).any()
    assert set(masks[0].flat) == {0, 1.25}
    assert masks[0].mean() == pytest.approx(1, abs=0.01)


def test_conversion_shares_memory_when_that_is_safe():
    X = rand(3, 2)
    assert numpy.shares_memory(torch2xp(xp2torch(X, requires_grad=True)), X)
    for awkward in X[::-1], layouts.read_only(X), X.astype(">f4"):
        assert xp2torch(awkward).tolist() == awkward.tolist()
        assert not numpy.shares_memory(xp2torch(awkward).numpy(), awkward)


def test_cupy_ops_says_what_is_missing(monkeypatch):
    monkeypatch.setattr("torchinc.backends.cupy_ops.cupy", None)
    with pytest.raises(ImportError, match="needs cupy"):
        CupyOps().asarray([1])


def test_gemm_may_write_over_its_own_input():
    X, Y = rand(40, 40), rand(40, 40)
    expected = NumpyOps().gemm(X, Y)
    assert_same(NumpyOps().gemm(X, Y, out=X), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_negative_int32_ids_are_skipped_in_any_layout(layout):
    ids = LAYOUTS[layout](ints(0, -1))
    table, values = numpy.zeros((2, 1), "f"), numpy.ones((2, 1), "f")
    assert NumpyOps().scatter_add(table, ids, values).tolist() == [[1], [0]]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        numpy.array([True, False, True]),
        numpy.eye(3, dtype=bool),
        (ints(0, 0, 2), ints(1, 1, -1)),
        (slice(None), ints(2, 2, 0)),
        (1, slice(None)),
    ],
)
def test_scatter_add_takes_numpys_other_indices(every_backend, index, transposed):
    table, values = rand(3, 3).T if transposed else rand(3, 3), rand(3)
    expected = table.copy()
    numpy.add.at(expected, index, values)
    assert_same([OPS.scatter_add(table, index, values), table], [expected] * 2)
