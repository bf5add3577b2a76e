"""The device array beside numpy, in value and dtype."""

import copy
import operator
import pickle

import numpy
import pytest
import srsly
import torch
from backends import DEVICES, has_float64
from beside_numpy import HOST_WARNING, assert_like_numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from torchinc._arrays.ufunc_objects import UFUNC_NAMES
from torchinc.api import TorchOps, get_array_module, to_numpy
from torchinc.backends import get_array_ops
from torchinc.types import Floats2d
from torchinc.util import copy_array, is_xp_array

INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
shapes = hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4)
full_shapes = hnp.array_shapes(min_dims=1, max_dims=3, max_side=4)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", f"ignore:{HOST_WARNING}")


# `sim` adds nothing here: `cpu` has float64, and `sim-mps` is a second device.
@pytest.fixture(scope="module", params=[name for name in DEVICES if name != "sim"] or DEVICES)
def device(request):
    return request.param


@st.composite
def arrays(draw, device, shape=shapes, large=True):
    dtype = draw(
        st.sampled_from(["bool", "float32", *INTEGERS, *["float64"] * has_float64(device)])
    )
    shape = shape if isinstance(shape, tuple) else draw(shape)
    generator = numpy.random.default_rng(draw(st.integers(0, 999)))
    if dtype in INTEGERS and large and draw(st.booleans()):
        limits = numpy.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = generator.integers(-12 * (dtype[0] in "fi"), 13, shape)
    return numpy.asarray(
        values / 4 if dtype[0] == "f" else values % 2 if dtype == "bool" else values, dtype
    )


def agree(ops, func, *operands):
    """func(xp, *operands) gives the same, or the same kind of error, and has the same effects."""
    ours = [ops.xp.array(x) if is_xp_array(x) else x for x in operands]
    theirs = copy.deepcopy(operands)
    try:
        expected = func(numpy, *theirs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        kind = next(
            k for k in (TypeError, ValueError, IndexError, OverflowError) if isinstance(error, k)
        )
        with pytest.raises(kind):
            func(ops.xp, *ours)
        return
    assert_like_numpy(ops, func(ops.xp, *ours), expected)
    assert_like_numpy(ops, tuple(ours), theirs)


# These lose all meaning for huge arguments once those are rounded, or are undefined for them.
NEED_SMALL_VALUES = ("sin", "cos", "tan", "power", "remainder", "floor_divide", "logaddexp")


@pytest.mark.parametrize("name", sorted(UFUNC_NAMES - {"matmul"}))
@given(st.data())
def test_ufunc(ops, device, name, data):
    count = getattr(numpy, name).nin
    layouts = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=count, min_dims=1, max_dims=2))
    large = name not in NEED_SMALL_VALUES
    operands = [data.draw(arrays(device, shape, large)) for shape in layouts.input_shapes]
    agree(ops, lambda xp, *values: getattr(xp, name)(*values), *operands)


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le eq ne gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
@given(st.data(), st.sampled_from([0, 2, 3, -1, 300, 0.5, True, numpy.float32(2), numpy.int64(3)]))
def test_operator(ops, device, name, data, number):
    X, Y = (data.draw(arrays(device, (2, 3), large=False)) for _ in range(2))
    Y = abs(Y) if name == "pow" else Y  # One error at a time: `test_ufunc` has negative powers.
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name.strip('_')}", None)
    if name != "pow" or X.dtype != bool:  # Where numpy's operator differs from its own ufunc.
        agree(ops, lambda xp, a: plain(a, number), X)
    agree(ops, lambda xp, a: plain(number, a), X)
    agree(ops, lambda xp, a: plain(Y, a), X)
    if in_place:
        agree(ops, lambda xp, a, b: in_place(a, b), X, Y)
        agree(ops, lambda xp, a: in_place(a[::-1, 1:], Y[0, :2]), X)


@given(st.lists(st.tuples(st.integers(0, 2**64 - 1), st.integers(0, 2**64 - 1)), min_size=1))
def test_uint64_arithmetic(ops, pairs):
    X, Y = numpy.array(pairs, dtype="uint64").T
    for func in operator.floordiv, operator.mod, operator.mul, operator.lt, operator.sub:
        agree(
            ops, lambda xp, a, b, func=func: (func(a, b), func(a, 2**63 + 5), func(a, 1000)), X, Y
        )
    agree(ops, lambda xp, a, b: (a >> (b % 70), [int(key) for key in a] == a.tolist()), X, Y)


@pytest.mark.parametrize("name", "sum prod mean var std max min argmax argmin any all".split())  # noqa: SIM905
@given(st.data(), st.sampled_from([None, 0, -1, 1]), st.booleans())
def test_reduction(ops, device, name, data, axis, keepdims):
    X = data.draw(arrays(device, large=name.endswith(("max", "min", "sum"))))
    agree(ops, lambda xp, a: getattr(a, name)(axis=axis, keepdims=keepdims), X)
    agree(ops, lambda xp, a: getattr(xp, name)(a, axis), X)


FUNCTIONS = [
    lambda xp, a: (xp.append(a, a), xp.broadcast_to(a, (2, *a.shape)), xp.column_stack([a, a])),
    lambda xp, a: (xp.diff(a), xp.flip(a), xp.flip(a, 0), xp.moveaxis(a, 0, -1), xp.roll(a, 2, 0)),
    lambda xp, a: (xp.pad(a, (1, 2)), xp.tril(a), xp.triu(a, 1), xp.nan_to_num(a.astype("f") / 0)),
    lambda xp, a: (a.cumsum(), xp.cumsum(a, -1), a.sum(tuple(range(a.ndim))[1:])),
    lambda xp, a: (xp.sort(a), xp.argsort(a, kind="stable"), xp.sort(a, None)),
    lambda xp, a: xp.unique(a, return_index=True, return_inverse=True, return_counts=True),
    lambda xp, a: (
        a.T,
        a.flatten(),
        a.ravel(),
        a.squeeze(),
        xp.expand_dims(a, -1),
        a.reshape(-1, 2),
    ),
    lambda xp, a: (xp.hstack([a, a > 0]), xp.vstack([a, a]), xp.stack([a, a], -1), xp.tile(a, 2)),
    lambda xp, a: (xp.split(a, [1, 3]), xp.split(a, numpy.array([], "i")), a.repeat(2, 0)),
    lambda xp, a: xp.split(a, 2, -1),
    lambda xp, a: (xp.where(a > 1, a, 2), xp.where(a), xp.count_nonzero(a), xp.clip(a, 1, 2)),
    lambda xp, a: (xp.zeros_like(a), xp.ones(a.shape, "i"), xp.full(3, 0.5), xp.arange(a.size)),
    lambda xp, a: (a.astype("float32"), a.astype(bool), abs(a).astype("uint64"), a.copy()),
    lambda xp, a: (xp.linalg.norm(a), xp.linalg.norm(a, axis=-1, keepdims=True), xp.outer(a, a)),
    lambda xp, a: (xp.dot(a.ravel(), a.ravel()), a[..., None] @ a[..., None, :], xp.dot(a, 2.0)),
    lambda xp, a: (xp.around(a * 0.37, 1), xp.take_along_axis(a, xp.argsort(a), -1), a.take([0])),
    lambda xp, a: (
        len(a),
        a.size,
        a.nbytes,
        list(a),
        2 in a,
        xp.array_equal(a, a),
        a.tolist() == [],
    ),
    lambda xp, a: (xp.add.at(a, [0, 0], a[0].copy()) is None, a),
]


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
@given(st.data())
def test_function(ops, device, number, data):
    agree(ops, FUNCTIONS[number], data.draw(arrays(device, large=False)))


@st.composite
def indices(draw, shape):
    if draw(st.booleans()):
        return draw(hnp.basic_indices(shape, allow_newaxis=True))
    choices = (
        st.slices(size)
        | st.integers(-size, size)
        | st.lists(st.integers(-size, size - 1), min_size=2, max_size=2)
        | hnp.arrays(
            st.sampled_from(["int32", "uint8", "uint64"]), (3, 1), elements=st.integers(0, size - 1)
        )
        | hnp.arrays(bool, size)
        for size in shape[: draw(st.integers(1, len(shape)))]
    )
    return tuple(map(draw, choices))


@settings(max_examples=400)
@given(st.data())
def test_indexing(ops, device, data):
    X = data.draw(arrays(device, full_shapes))
    index = data.draw(indices(X.shape))

    def read_then_write(xp, a):
        part = a[index]
        before = part.copy()
        a[index] = numpy.arange(before.size).reshape(before.shape) % 5
        after = part.copy()  # A view has seen that write, and passes the next one on.
        if is_xp_array(part):
            part[...] = 1
        return before, after

    agree(ops, read_then_write, X)


def test_assignment_as_spacy_does_it(ops):
    def edit(xp, a, ids):
        a[1:] = a[:-1]
        a[a > 5] = -1
        a[ids] += 2
        a[[]] = 3
        a[0] = [7, 8]
        return a[ids > 1, ::-1], a[xp.asarray([2**64 - 1], dtype="uint64")]

    agree(ops, edit, numpy.arange(8, dtype="f").reshape(4, 2), numpy.array([0, 3, -1, 2], "i"))
    host = numpy.ones(2, "f")
    host *= ops.asarray([True, False])
    assert type(host) is numpy.ndarray and host.tolist() == [1, 0]


def test_pickle_and_msgpack(ops):
    X = numpy.array([[2**64 - 1, 3]], "uint64")
    array = ops.asarray(X)
    assert_like_numpy(ops, pickle.loads(pickle.dumps(array[:, ::-1])), X[:, ::-1])
    assert srsly.msgpack_dumps({"x": array}) == srsly.msgpack_dumps({"x": X})
    assert pickle.loads(pickle.dumps(ops)).xp is ops.xp is get_array_module(array)
    assert get_array_ops(array).device == ops.device


def test_copy_array_goes_both_ways(ops):
    host, array = numpy.zeros(2, "f"), ops.alloc1f(2)
    copy_array(array, numpy.array([1.0, 2.0]))
    copy_array(host, array)
    assert host.tolist() == to_numpy(array).tolist() == [1, 2]


@pytest.mark.parametrize(
    "action,error,name",
    [
        (lambda xp, a: xp.asnumpy, AttributeError, "asnumpy"),
        (lambda xp, a: xp.linalg.lu, AttributeError, "lu"),
        (lambda xp, a: xp.random.randm, AttributeError, "randm"),
        (lambda xp, a: a.to_bytes, AttributeError, "to_bytes"),
        (lambda xp, a: a.sum(dim=0), TypeError, "dim"),
        (lambda xp, a: a.astype(object), TypeError, "object"),
        (lambda xp, a: xp.asarray(["word"]), TypeError, "U4"),
    ],
)
def test_what_is_unsupported_is_named(ops, action, error, name):
    with pytest.raises(error, match=name):
        action(ops.xp, ops.alloc2f(2, 2))


def test_float64_policy_of_mps():
    xp = TorchOps("sim-mps").xp
    implied = xp.zeros(2), xp.asarray(numpy.ones(2)), xp.arange(2) / 2, xp.random.uniform(0, 1, 2)
    assert {array.dtype.name for array in implied} == {"float32"}
    for request in lambda: xp.zeros(2, "float64"), lambda: xp.ones(2).astype(float):
        with pytest.raises(TypeError, match="'sim-mps' has no float64"):
            request()
    with pytest.raises(TypeError, match="MPS doesn't support"):
        xp.ones(2).tensor.to(torch.float64)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "func",
    [
        lambda xp, X, order: X.copy(order),
        lambda xp, X, order: X.astype("float32", order=order, copy=False),
        lambda xp, X, order: X.astype("int32", order=order),
        lambda xp, X, order: X.flatten(order),
        lambda xp, X, order: X.ravel(order=order),
        lambda xp, X, order: X.reshape(6, -1, order=order).copy(),
        lambda xp, X, order: xp.zeros(X.shape, "float32", order=order),
    ],
)
def test_order(ops, func, order):
    X = numpy.arange(24, dtype="float32").reshape(2, 3, 4)
    ours, theirs = ops.asarray(X).swapaxes(0, 1), X.swapaxes(0, 1)
    actual, expected = func(ops.xp, ours, order), func(numpy, theirs, order)
    assert_like_numpy(ops, actual, expected)
    assert (actual.strides, ours.tobytes(order)) == (expected.strides, theirs.tobytes(order))


def test_orders_and_casts_that_are_refused(ops):
    with pytest.raises(ValueError, match="'K'"):
        ops.alloc2f(2, 2).reshape(4, order="K")
    with pytest.raises(TypeError, match="'safe'"):
        ops.alloc2f(2, 2).astype("int32", casting="safe")


def test_it_has_what_the_annotations_declare(ops):
    declared = {name for name in dir(Floats2d) if name[0] != "_"}
    assert {name for name in declared if not hasattr(ops.alloc2f(1, 1), name)} == set()
    assert {name for name in dir(numpy.ndarray) if name[0] != "_"} - set(dir(ops.alloc1f(1))) <= {
        *("ctypes", "itemset", "newbyteorder", "ptp", "tostring")  # numpy 2 dropped all but one.
    }


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint64"])
@pytest.mark.parametrize("view", [numpy.s_[:], numpy.s_[::-1], numpy.s_[::2]], ids=str)
@pytest.mark.parametrize("index", [int, lambda at: [at], lambda at: numpy.arange(8) == at])
def test_iteration_sees_writes(ops, dtype, view, index):
    def running_totals(row):
        seen = []
        for at, value in enumerate(row[view]):
            row[index(7 - at)] += value
            row[index(min(2 * at + 2, 7))] += value
            seen.append(value)
        table = row.reshape(2, 4).T
        for value in table.flat:
            table += 1
            seen.append(value)
        return seen

    start = numpy.arange(1, 9, dtype=dtype)
    assert running_totals(ops.asarray(start.copy())) == running_totals(start)
