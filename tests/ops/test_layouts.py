"""Each Ops method and each layer gives the same answer for any layout and any width of number."""

import copy
import inspect

import numpy
import pytest
from backends import BACKENDS, backend
from helpers import arrays_in, assert_same, ints, keys
from hypothesis import given
from hypothesis import strategies as st
from layer_cases import CASES, build, ragged, randomize, seqs
from layouts import LAYOUTS
from numpy.testing import assert_allclose

from torchinc import api
from torchinc.types import SizedGenerator
from torchinc.types._nested import convert_recursive

OPS = api.NumpyOps()
TOLERANCES = {"float16": 0.05, "float32": 1e-5, "float64": 1e-5}
WITHOUT_ARRAYS = "alloc", "cblas", "get_dropout_mask"
WRITERS = "adam", "clip_gradient", "position_encode", "scatter_add", "update_averages"


def floats(*shape):
    """Values that float16 holds exactly, and that are clear of every activation's corners."""
    return (numpy.random.randint(-40, 40, shape) / 16 + 1 / 32).astype("float32")


def arguments(lengths, width):
    """Arguments for each method that takes an array, for sequences of these lengths."""
    rows, count = int(lengths.sum()), len(lengths)
    X, dY, Y = (floats(rows, width) for _ in range(3))
    pooled, which = floats(count, width), numpy.zeros((count, width), "int32")
    seqs = [floats(length, width) for length in lengths]
    ids = numpy.random.randint(0, rows, (3, 2)).astype("int32")
    sizes = ints(*sorted(lengths)[::-1])
    weights = floats(8 * (width + 4)) / 8
    lstm = weights, floats(1, 1, 2), floats(1, 1, 2), X, sizes
    table = {
        "adam": (X, dY, Y, abs(floats(rows, width)) + 1, 0.9, 0.99, 1e-3, 0.1),
        "affine": (X, floats(3, width), floats(3)),
        "as_contig": (X,),
        "backprop_lstm": (floats(rows, 2), sizes, weights, OPS.lstm_forward_training(*lstm)[1]),
        "backprop_maxout": (pooled, which + 1, 3),
        "backprop_reduce_first": (pooled, OPS.reduce_first(X, lengths)[1]),
        "backprop_reduce_last": (pooled, OPS.reduce_last(X, lengths)[1]),
        "backprop_reduce_max": (pooled, which, lengths),
        "backprop_reduce_mean": (pooled, lengths),
        "backprop_reduce_sum": (pooled, lengths),
        "backprop_seq2col": (floats(rows, 3 * width), 1),
        "backprop_softmax_sequences": (dY, Y / 8, lengths),
        "backprop_softmax": (Y / 8, dY),
        "backprop_swish": (dY, X, Y),
        "clip_gradient": (X, 0.5),
        "flatten": (seqs, None, 1),
        "gather_add": (X, ids),
        "gemm": (X, floats(width, 3), floats(rows, 3)),
        "hash": (keys(rows), 1),
        "insert_into": ((count, int(lengths.max()), width), seqs),
        "list2padded": (seqs,),
        "logloss": (abs(X) / 4, abs(Y) / 4),
        "lstm_forward_inference": lstm,
        "lstm_forward_training": lstm,
        "maxout": (floats(rows, width, 3),),
        "minibatch": (2, X),
        "multibatch": (2, X, Y),
        "ngrams": (2, keys(rows)),
        "pad": (seqs,),
        "padded2list": (OPS.list2padded(seqs),),
        "position_encode": (rows, width, 10, X),
        "scatter_add": (X, ids[:, 0], floats(3, width)),
        "seq2col": (X, 1),
        "softmax_sequences": (X, lengths),
        "tile": (X, 2),
        "to_numpy": (X,),
        "unflatten": (X, lengths),
        "unpad": (OPS.pad(seqs), lengths),
        "update_averages": (X, Y, 3),
    }
    for name in METHODS:
        data = ids if name.endswith("i") else X
        if name.startswith("reshape"):
            shape = (-1, 1, 1, 1)[: int(name[7])] if name[7:8].isdigit() else [(-1,)]
            table[name] = data, *shape
        elif name.startswith("reduce_"):
            table[name] = X, lengths
        else:  # The conversions and the elementwise functions.
            table.setdefault(name, (dY, X) if name.startswith("backprop_") else (data,))
    return table


def is_method(name):
    return name[0] != "_" and callable(getattr(api.Ops, name))


METHODS = [name for name in dir(api.Ops) if is_method(name) and not name.startswith(WITHOUT_ARRAYS)]


def is_data(value):
    return isinstance(value, numpy.ndarray | api.Ragged | api.Padded)


def relaid(batch, lay):
    def convert(item):
        if isinstance(item, numpy.ndarray):
            return lay(item)
        item = copy.copy(item)
        vars(item).update({k: lay(v) for k, v in vars(item).items() if type(v) is numpy.ndarray})
        return item

    return convert_recursive(is_data, convert, batch)


def arrays_of(result):
    arrays = []
    relaid(list(result) if isinstance(result, SizedGenerator) else result, arrays.append)
    return arrays


def assert_same_values(actual, expected, tolerance):
    for ours, theirs in zip(arrays_of(actual), arrays_of(expected), strict=True):
        assert ours.shape == theirs.shape
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            assert ours.tolist() == theirs.tolist()


def laying(data, float_type, writable=False):
    """A function that gives each array a layout of its own, and each int32 perhaps another type."""
    names = st.sampled_from([name for name in LAYOUTS if not (writable and name == "read-only")])

    def lay(array):
        if array.dtype == "int32":
            array = array.astype(data.draw(st.sampled_from(["int32", "int64", "uint8"])))
        return LAYOUTS[data.draw(names)](array.astype(float_type) if array.dtype == "f" else array)

    return lay


@pytest.mark.parametrize("name", METHODS)
@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 4))
def test_ops(name, data, lengths, width):
    method, plain = getattr(OPS, name), arguments(ints(*lengths), width)[name]
    options = {}
    if "inplace" in inspect.signature(method).parameters:
        options["inplace"] = data.draw(st.booleans())
    writes = options.get("inplace") or name in (*WRITERS, "gemm")
    float_type = data.draw(st.sampled_from(list(TOLERANCES)))
    lay = laying(data, float_type, writes)
    # The LSTM's state is opaque, and goes back as it came.
    awkward = (*relaid(plain[:3], lay), plain[3]) if name == "backprop_lstm" else relaid(plain, lay)
    before = copy.deepcopy(plain)
    actual, expected = method(*awkward, **options), method(*plain, **options)
    assert arrays_of([expected, plain] if writes else expected)
    assert_same_values(actual, expected, TOLERANCES[float_type])
    assert_same_values(awkward, plain if writes else before, TOLERANCES[float_type] * writes)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("layout", [*LAYOUTS, "float64", "float16", "int64"])
def test_layers(name, layout):
    def lay(array):
        if layout in LAYOUTS:
            return LAYOUTS[layout](array)
        return array.astype(layout) if array.dtype.kind == layout[0] else array

    def both_passes(lay):
        model, X = build(api, name)
        randomize(model, "float32")
        for node in model.walk() if layout in LAYOUTS else ():
            for param in node.param_names:
                node.set_param(param, lay(node.get_param(param)))
        X = relaid(X, lambda array: array.astype("e").astype("f") if array.dtype == "f" else array)
        Y, backprop = model.begin_update(relaid(X, lay))
        if not any(array.dtype.kind == "f" for array in arrays_of(Y)):
            return Y
        dY = relaid(Y, lambda array: floats(*array.shape) if array.dtype.kind == "f" else array)
        dX = backprop(relaid(dY, lay))
        gradients = [gradient.copy() for _, gradient in model.get_gradients().values()]
        model.finish_update(api.SGD(0.1))
        return Y, dX, gradients, model.predict(relaid(X, lay))

    if name == "PyTorchWrapper" and layout in TOLERANCES:
        # A user's module may want its input wider than its weights, so it gets it as it is.
        with pytest.raises(RuntimeError, match="same dtype"):
            both_passes(lay)
        return
    tolerance = TOLERANCES.get(layout, 1e-5)
    assert_same_values(both_passes(lay), both_passes(numpy.copy), tolerance)


def emptied(batch):
    if isinstance(batch, tuple):
        return tuple(map(emptied, batch))
    return batch[:0]


# The layers in the other two cases ask for particular rows.
ANY_SIZE = sorted(CASES.keys() - {"array_getitem repeated", "with_flatten"})


@pytest.mark.parametrize("name", ANY_SIZE)
def test_an_empty_batch_is_ordinary(name):
    model, X = build(api, name)
    Y, backprop = model.begin_update(emptied(X))
    backprop(Y)
    for output in Y, model.predict(emptied(X)):
        assert not any(array.size for array in arrays_in(output))
    assert not any(gradient.any() for _, gradient in model.get_gradients().values())


@pytest.mark.parametrize("name", [name for name in ANY_SIZE if CASES[name][1] in (seqs, ragged)])
@pytest.mark.parametrize("lengths", [(0, 2, 0, 1), (0, 0)])
def test_empty_sequences_are_ordinary(name, lengths):
    model, sample = build(api, name)
    X = [floats(length, 4) for length in lengths]
    X = X if isinstance(sample, list) else api.Ragged(OPS.flatten(X), ints(*lengths))
    if name in ("reduce_max", "reduce_first", "reduce_last"):  # Which have nothing to pick.
        with pytest.raises(ValueError, match="lengths must be > 0"):
            model.predict(X)
        return
    Y, backprop = model.begin_update(X)
    assert [dX.shape for dX in arrays_in(backprop(Y))] == [x.shape for x in arrays_in(X)]
    assert all(numpy.isfinite(array).all() for array in arrays_in(Y))


@pytest.mark.parametrize("name", [name for name in dir(api.Ops) if is_method(name)])
@pytest.mark.parametrize("device", BACKENDS)
def test_each_method_on_each_backend(device, name):
    """compat_matrix.md's table of methods comes from this."""
    ops, given = backend(device), arguments(ints(2, 3, 1), 4)
    if name == "cblas":
        assert type(ops.cblas()).__name__ == "CBlas"
    elif name == "get_dropout_mask":
        assert set(ops.get_dropout_mask((50, 4), 0.5).flat) == {0, 2}
    elif name.startswith("alloc"):
        shape = (2, 3, 4, 5)[: int(name[5])] if name[5:6].isdigit() else (2, 3)
        zeros = getattr(ops, name)(*shape) if name[5:6].isdigit() else getattr(ops, name)(shape)
        assert_same(zeros, numpy.zeros(shape, "int32" if name.endswith("i") else "float32"))
    else:
        # In float64 on the host, so that the default backend too is compared with something else.
        wide = relaid(given[name], lambda X: X.astype("float64" if X.dtype == "f" else X.dtype))
        actual, expected = getattr(ops, name)(*given[name]), getattr(OPS, name)(*wide)
        assert_same_values([actual, given[name]], [expected, wide], 1e-5)
