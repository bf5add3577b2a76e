"""Each op beside thinc's, on generated shapes and on every backend."""

import copy

import numpy
import pytest
import thinc.api
from backends import BACKENDS, backend, has_float64
from helpers import assert_same, ints, keys, rand
from hypothesis import given
from hypothesis import strategies as st

from torchinc import api

OURS, THEIRS, FLOATS = None, thinc.api.NumpyOps(), []


@pytest.fixture(scope="module", autouse=True, params=BACKENDS)
def every_backend(request):
    global OURS, FLOATS
    OURS, FLOATS = backend(request.param), ["float32", *["float64"] * has_float64(request.param)]


sizes = st.integers(1, 9)
shapes = st.lists(sizes, min_size=1, max_size=3)
full_lengths = st.lists(sizes, min_size=1, max_size=6).map(lambda values: ints(*values))
any_lengths = st.lists(st.integers(0, 6), min_size=1).filter(any).map(lambda values: ints(*values))
dtypes = st.sampled_from([0, -1]).map(lambda index: FLOATS[index])

GRADIENT_INPUTS = {
    **dict.fromkeys(["relu", "sigmoid"], "Y"),
    **dict.fromkeys(["relu_k", "hard_sigmoid", "hard_tanh", "hard_swish", "dish", "mish"], "X"),
    **dict.fromkeys(["hard_swish_mobilenet", "gelu", "gelu_approx", "clipped_linear"], "X"),
    "swish": "XY",
}


def agree(name, *args, atol=1e-5, **kwargs):
    """Compare the results, and what has become of the arguments. Returns thinc's result."""
    calls = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    actual, expected = (getattr(ops, name)(*a, **k) for ops, (a, k) in zip((OURS, THEIRS), calls))
    if expected is not None:
        assert_same(actual, expected, atol)
    assert_same(*([*a, *k.values()] for a, k in calls), atol)
    return expected


@pytest.mark.parametrize("name", GRADIENT_INPUTS)
@given(shapes, dtypes, st.sampled_from([1, 4, 15]))
def test_activation(name, shape, dtype, scale):
    X = rand(*shape, dtype=dtype) * scale
    values = {"X": X, "Y": agree(name, X)}
    agree(name, X, inplace=True)
    inputs = [values[letter] for letter in GRADIENT_INPUTS[name]]
    agree(f"backprop_{name}", rand(*shape, dtype=dtype), *inputs)


@given(shapes, st.floats(0.125, 4), st.floats(-1, 1))
def test_activations_with_settings(shape, slope, offset):
    X, dY = rand(*shape) * 3, rand(*shape)
    agree("clipped_linear", X, slope, offset, -1.5, 2.0)
    agree("backprop_clipped_linear", dY, X, slope, offset, -1.5, 2.0)
    agree("mish", X, threshold=slope)
    agree("backprop_mish", dY, X, threshold=slope)


@pytest.mark.parametrize("name", ["dsigmoid", "dtanh", "erf", "sechsq"])
@given(shapes, dtypes)
def test_elementwise(name, shape, dtype):
    agree(name, rand(*shape, dtype=dtype))


@given(sizes, sizes, sizes, st.booleans(), st.booleans())
def test_gemm(n, k, m, trans1, trans2):
    x, y = rand(k, n) if trans1 else rand(n, k), rand(m, k) if trans2 else rand(k, m)
    agree("gemm", x, y, trans1=trans1, trans2=trans2)
    agree("gemm", x, y, out=rand(n, m), trans1=trans1, trans2=trans2)


@given(st.sampled_from([1, 7, 255, 256, 257, 700]), st.sampled_from([1, 5, 70]), st.integers(1, 90))
def test_affine(rows, nO, nI):
    agree("affine", rand(rows, nI), rand(nO, nI) / nI**0.5, rand(nO))


@given(sizes, sizes, st.integers(1, 5), dtypes, st.booleans())
def test_maxout(rows, nO, nP, dtype, with_nans):
    X = rand(rows, nO, nP, dtype=dtype).round()  # Many ties.
    if with_nans:
        X[rand(*X.shape) > 0.8] = numpy.nan
    _, which = agree("maxout", X)
    agree("backprop_maxout", rand(rows, nO, dtype=dtype), which, nP)


@given(shapes, dtypes, st.sampled_from([0, -1]), st.sampled_from([0.5, 1.0, 3.0]))
def test_softmax(shape, dtype, axis, temperature):
    options = {"axis": axis, "temperature": temperature}
    Y = agree("softmax", rand(*shape, dtype=dtype) * 5, **options)
    agree("backprop_softmax", Y, rand(*shape, dtype=dtype), **options)


@given(any_lengths, sizes, st.sampled_from([1, 30]))
def test_softmax_sequences(lengths, width, scale):
    Y = agree("softmax_sequences", rand(lengths.sum(), width) * scale, lengths)
    agree("backprop_softmax_sequences", rand(*Y.shape), Y, lengths)


@given(any_lengths, sizes, st.integers(0, 4), dtypes, st.booleans())
def test_seq2col(lengths, width, window, dtype, apart):
    options = {"lengths": lengths} if apart else {}
    Y = agree("seq2col", rand(lengths.sum(), width, dtype=dtype), window, **options)
    agree("backprop_seq2col", rand(*Y.shape, dtype=dtype), window, **options)


@pytest.mark.parametrize("name", ["reduce_sum", "reduce_mean"])
@given(any_lengths, sizes, dtypes, st.integers(0, 2))
def test_reduce_by_adding(name, lengths, width, dtype, spare_rows):
    Y = agree(name, rand(lengths.sum() + spare_rows, width, dtype=dtype), lengths)
    agree(f"backprop_{name}", Y, lengths)


@given(full_lengths, sizes, dtypes, st.sampled_from([0, numpy.nan, numpy.inf, -numpy.inf]))
def test_reduce_max(lengths, width, dtype, special):
    X = rand(lengths.sum(), width, dtype=dtype).round()
    X[rand(*X.shape) > 0.5] = special
    Y, which = agree("reduce_max", X, lengths)
    agree("backprop_reduce_max", rand(*Y.shape, dtype=dtype), which, lengths)


@pytest.mark.parametrize("name", ["reduce_first", "reduce_last"])
@given(full_lengths, sizes)
def test_reduce_by_picking(name, lengths, width):
    agree(f"backprop_{name}", *agree(name, rand(lengths.sum(), width), lengths))


@given(
    st.lists(st.integers(0, 2**64 - 1), min_size=1), st.integers(0, 2**32 - 1), st.integers(0, 6)
)
def test_hashes(values, seed, n):
    ids = numpy.concatenate([ints(*values, dtype="uint64"), keys(len(values) - 1)])
    agree("hash", ids, seed)
    agree("ngrams", n, ids)


@given(st.integers(0, 60), st.integers(1, 17), st.sampled_from([10, 10000]))
def test_position_encode(count, width, period):
    agree("position_encode", count, width, period)
    agree("position_encode", count, width, period, rand(count, width))


@given(sizes, sizes, sizes, sizes, dtypes, st.sampled_from(["int32", "uint32"]))
def test_gather_add(nV, nO, rows, k, dtype, id_type):
    ids = numpy.random.randint(0, nV, (rows, k)).astype(id_type)
    agree("gather_add", rand(nV, nO, dtype=dtype), ids)


@given(sizes, sizes, sizes, st.sampled_from(["int32", "int64"]))
def test_scatter_add(nV, nO, rows, id_type):
    ids = numpy.random.randint(-nV, nV, rows).astype(id_type)
    agree("scatter_add", rand(nV, nO), ids, rand(rows, nO))
    agree("scatter_add", rand(nV, nO), numpy.random.randint(0, nV, (rows, 2)), rand(rows, 1, nO))
    agree("scatter_add", rand(nV), numpy.random.randint(0, nV, rows), rand(rows))


@given(full_lengths, sizes, sizes, st.integers(1, 3), st.integers(1, 2))
def test_lstm_forward(lengths, nH, nI, depth, dirs):
    layer = thinc.api.LSTM(nH * dirs, nI, depth=depth, bi=dirs == 2).initialize()
    params, size_at_t = rand(layer.get_param("LSTM").size) / 2, ints(*sorted(lengths)[::-1])
    inputs = (
        params,
        rand(depth, dirs, nH),
        rand(depth, dirs, nH),
        rand(lengths.sum(), nI),
        size_at_t,
    )
    assert_same(OURS.lstm_forward_training(*inputs)[0], agree("lstm_forward_inference", *inputs))


@given(st.integers(1, 200), st.integers(1, 10**6), st.sampled_from([0.1, 100.0]))
def test_optimizer_steps(size, step, threshold):
    agree("adam", rand(size), rand(size), rand(size), rand(size) ** 2, 0.9, 0.999, 1e-8, 0.01)
    agree("clip_gradient", rand(size), threshold)
    agree("update_averages", rand(size), rand(size), step)
    agree("logloss", *numpy.random.uniform(size=(2, size)).astype("float32"))


@pytest.mark.parametrize("mod_rate", [0, 0.5, 3])
def test_only_the_base_ops_uses_adams_mod_rate(mod_rate):
    arguments = rand(9), rand(9), rand(9), rand(9) ** 2, 0.9, 0.999, 0.01, 0.01, mod_rate
    agree("adam", *arguments)
    ours, theirs = (lib.Ops().adam(*copy.deepcopy(arguments))[0] for lib in (api, thinc.api))
    assert_same(ours, theirs)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6), sizes, st.integers(0, 3))
def test_packing(lengths, width, pad):
    seqs = [rand(length, width) for length in lengths]
    agree("unflatten", agree("flatten", seqs, pad=pad), ints(*lengths), pad)
    agree("unpad", agree("pad", seqs, pad + 1), lengths)
    agree("padded2list", agree("list2padded", seqs))
    agree("insert_into", (len(seqs), 6, width), seqs)
    agree("tile", seqs[0], pad)


@given(st.integers(0, 30), sizes, st.booleans(), sizes)
def test_batching(count, size, shuffle, buffer):
    data, results = (rand(count, 2), list(range(count)), tuple(range(count))), []
    for ops in OURS, THEIRS:
        numpy.random.seed(count)
        options = {"shuffle": shuffle, "buffer": buffer}
        one, many = ops.minibatch(size, data[0], **options), ops.multibatch(size, *data, **options)
        results.append([len(one), len(many), *one, *one, *many])
    assert_same(*results)


@pytest.mark.parametrize(
    "name", [n for n in dir(THEIRS) if n.startswith(("alloc", "resh", "asarr"))]
)
def test_creation(name):
    rank = next((int(letter) for letter in name if letter.isdigit()), None)
    shape = [(2, 3)] if rank is None else [6, *[1] * (rank - 1)]
    if name.startswith("asarray"):
        agree(name, [[1, 2], [3, 4]])
    else:
        agree(name, *([rand(6)] if name.startswith("reshape") else []), *shape)


@given(sizes, sizes)
def test_broadcasting(rows, width):
    X, column = rand(rows, width), rand(rows, 1)
    agree("backprop_gelu", column, X)
    agree("backprop_softmax", X, column)
    agree("softmax", X, axis=None)
    for bias in rand(1), rand(rows, 3), rand(3, dtype="float64"):
        agree("affine", X, rand(3, width), bias)
