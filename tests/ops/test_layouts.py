"""Each Ops method and each layer gives the same answer for any layout and any width of number."""

import copy
import inspect

import numpy
import pytest
from backends import BACKENDS, backend
from helpers import arrays_in, assert_same, ints
from hypothesis import given
from hypothesis import strategies as st
from layer_cases import CASES, build, ragged, randomize, seqs
from layouts import LAYOUTS
from numpy.testing import assert_allclose
from ops_cases import METHODS, OPS, arguments, floats, is_method

from torchinc import api
from torchinc.types import SizedGenerator
from torchinc.types._nested import convert_recursive

TOLERANCES = {"float16": 0.05, "float32": 1e-5, "float64": 1e-5}
WRITERS = "adam", "clip_gradient", "position_encode", "scatter_add", "update_averages"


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
