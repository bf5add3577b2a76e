"""CupyOps, which only a machine with CUDA and cupy can run."""

import numpy
import pytest
import torch
from helpers import assert_same, ints, rand
from layer_cases import CASES, build, randomize

from torchinc import api, compat
from torchinc.layers.with_cpu import moved_to

pytestmark = pytest.mark.skipif(not compat.has_cupy_gpu, reason="needs CUDA and cupy")
HOST = api.NumpyOps()


@pytest.mark.parametrize("window", [1, 2])
def test_large_seq2col_with_lengths(window):
    ops, lengths = api.CupyOps(), ints(*[1, 4, 2, 1] * 4096)
    for name, width in ("seq2col", 2), ("backprop_seq2col", 2 * window + 1):
        X = rand(lengths.sum(), width)
        result = getattr(ops, name)(ops.asarray(X), window, lengths=ops.asarray(lengths))
        assert api.is_cupy_array(result)
        assert_same(result.get(), getattr(HOST, name)(X, window, lengths=lengths))


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    model, X = build(api, name)
    randomize(model)
    expected, ops = model.predict(X), api.CupyOps()
    model._to_ops(ops)
    assert_same(moved_to(HOST, model.predict(moved_to(ops, X))), expected, atol=1e-3)


def test_memory_is_shared_unless_reversed():
    array = compat.cupy.arange(4, dtype="f")
    tensor = api.xp2torch(array, device="cuda")
    assert tensor.data_ptr() == array.data.ptr == api.CupyOps().asarray(tensor).data.ptr
    assert api.xp2torch(array[::-1], device="cuda").tolist() == [3, 2, 1, 0]


def test_work_on_other_streams_is_waited_for():
    ops = api.CupyOps()
    with compat.cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        X = compat.cupy.zeros((4096, 4096), "f")
        for _ in range(20):
            X = ops.relu(X + 1)
        assert numpy.unique(X.get()).tolist() == [20]
