"""Layers, training and the bridge, on each device."""

import pickle

import numpy
import pytest
import torch
from helpers import assert_same, ints, keys, rand
from layer_cases import CASES, build, randomize

from torchinc import api
from torchinc.testing import assert_same_on


@pytest.mark.parametrize("name", CASES)
def test_layer(device, name):
    model, X = build(api, name)
    randomize(model)
    assert_same_on(device, model, X)


@pytest.mark.parametrize("name", ["chain", "LSTM deep", "HashEmbed", "PyTorchWrapper"])
def test_same_initial_bytes(device, name):
    expected = build(api, name)[0].to_bytes()
    with api.use_ops("torch", device=device):
        assert build(api, name)[0].to_bytes() == expected


def trained(X, labels):
    api.fix_random_seed(0)
    wrapped = api.PyTorchWrapper(torch.nn.Linear(6, 6))
    model = api.chain(api.Maxout(6, normalize=True), wrapped, api.Softmax(3)).initialize(X)
    optimizer, loss = api.Adam(0.01, L2=0.01), api.CategoricalCrossentropy()
    for _ in range(8):
        Y, backprop = model.begin_update(X)
        backprop(loss.get_grad(Y, labels))
        model.finish_update(optimizer)
    return model, optimizer


@pytest.mark.parametrize("convert", [numpy.asarray, torch.from_numpy], ids=["numpy", "tensor"])
def test_training_stays_on_the_device(ops, device, convert):
    X, labels = rand(7, 4), [0, 1, 2, 0, 1, 2, 0]
    expected = trained(X, labels)[0].predict(X)
    with api.use_ops("torch", device=device):
        model, optimizer = trained(convert(X), labels)
    state = [*optimizer.mom1.values(), *optimizer.mom2.values(), *optimizer.averages.values()]
    state += [array for pair in model.get_gradients().values() for array in pair]
    assert {array.device for array in state} == {ops.device}
    assert_same(model.predict(convert(X)).get(), expected, atol=1e-4)
    assert_same(api.to_numpy(pickle.loads(pickle.dumps(model)).predict(X)), expected, atol=1e-4)
    model.to_cpu()
    assert_same(model.predict(X), expected, atol=1e-4)


def test_dropout_repeats_under_a_seed(ops):
    masks = []
    for seed in 1, 1, 2:
        api.fix_random_seed(seed)
        masks.append(ops.get_dropout_mask((200, 200), 0.2).get())
    assert (masks[0] == masks[1]).all() and (masks[0] != masks[2]).any()
    assert masks[0].mean() == pytest.approx(1, abs=0.02)


def test_non_finite_gradient_is_reported(device):
    with api.use_ops("torch", device=device):
        model = api.Linear(2, 3).initialize()
    before = model.to_bytes()
    model.inc_grad("b", numpy.array([numpy.nan, 1]))
    with pytest.warns(RuntimeWarning, match="'b'"):
        model.finish_update(api.Adam())
    assert model.to_bytes() == before


def test_ids_edited_after_a_kernel_made_them_are_checked_again(ops):
    best, which = ops.maxout(rand(2, 2, 3))
    which[0][0] = 3
    with pytest.raises(IndexError):
        ops.backprop_maxout(best, which, 3)


@pytest.mark.parametrize("window", [1, 2])
def test_large_kernels_against_the_host(ops, window):
    host, lengths = api.NumpyOps(), ints(*[1, 4, 0, 2, 1] * 4096)
    X, ids = rand(lengths.sum(), 2), keys(5000)
    columns = host.seq2col(X, window, lengths=lengths)
    assert_same(ops.seq2col(X, window, lengths=lengths).get(), columns)
    expected = host.backprop_seq2col(columns, window, lengths=lengths)
    assert_same(ops.backprop_seq2col(columns, window, lengths=lengths).get(), expected)
    assert_same(ops.hash(ids, window).get(), host.hash(ids, window))
    assert_same(ops.ngrams(window, ids).get(), host.ngrams(window, ids))


def test_tensors_and_arrays_share_memory(ops):
    tensor = torch.zeros(3, device=ops.device, requires_grad=True)
    array = api.torch2xp(tensor, ops=ops)
    array += 1
    api.xp2torch(array, device=ops.device).mul_(5)
    ops.asarray(tensor)[0] = 2
    assert tensor.tolist() == array.tolist() == [2, 5, 5]


def test_editing_a_modules_output_does_not_upset_autograd(device):
    with api.use_ops("torch", device=device):
        Y, backprop = api.PyTorchWrapper(torch.nn.Tanh()).begin_update(numpy.zeros((1, 2), "f"))
    Y *= 1
    assert backprop(Y + 1).tolist() == [[1, 1]]


def test_wrapper_copies_nothing(ops, device):
    with api.use_ops("torch", device=device):
        model = api.PyTorchWrapper(torch.nn.Identity())
    X = ops.alloc2f(2, 2)
    model.predict(X)[0, 0] = 7
    assert X[0, 0] == 7


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.LSTM, torch.nn.RNN])
def test_torchs_recurrent_modules(device, kind, bias):
    model = api.with_padded(api.PyTorchRNNWrapper(kind(3, 4, 2, bias=bias, bidirectional=True)))
    assert_same_on(device, model, [rand(4, 3), rand(2, 3)])
