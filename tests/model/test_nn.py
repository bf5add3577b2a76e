"""Models as torch modules."""

import copy
import pickle
import weakref

import numpy
import pytest
import torch
from helpers import arrays_in, assert_same, ints, rand
from layer_cases import CASES, build, randomize, window_encoder

from torchinc import api
from torchinc.layers._batches import data_in, map_data
from torchinc.nn import as_module


def as_leaves(X):
    return map_data(lambda array: torch.tensor(array, requires_grad=array.dtype.kind == "f"), X)


def mixed():
    inner = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(0.5))
    shared = api.Linear(4, 4)
    model = api.chain(shared, api.PyTorchWrapper(inner), api.Relu(4, 4, dropout=0.5), shared)
    randomize(model.initialize())
    return model


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "name", [n for n in CASES if not n.startswith(("remap", "strings", "Softmax"))]
)
def test_gradients_are_the_models_own(name, training):
    model, X = build(api, name)
    randomize(model)
    twin, module, leaves = model.copy(), as_module(model).train(training), as_leaves(X)
    Y, backprop = twin.begin_update(X)
    dY = map_data(lambda array: rand(*array.shape), Y)
    dX, outputs = backprop(copy.deepcopy(dY)), module(leaves)
    assert_same([each.detach().numpy() for each in data_in(outputs)], data_in(Y))
    torch.autograd.backward(data_in(outputs), list(map(torch.tensor, data_in(dY))))
    expected = [
        node.maybe_get_grad(n) for node in twin.walk(order="dfs_pre") for n in node.param_names
    ]
    expected += [
        p.grad.numpy() for n in twin.walk() for s in n.shims for p in s._model.parameters()
    ]
    actual = [p.grad for p in module.parameters()]
    if all(leaf.requires_grad for leaf in data_in(leaves)):
        actual, expected = (
            actual + [leaf.grad for leaf in data_in(leaves)],
            expected + arrays_in(dX),
        )
    assert any(each is not None for each in expected)
    assert_same([None if each is None else each.numpy() for each in actual], expected)
    assert not model.get_gradients()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("temperature", [1.0, 2.0])
@pytest.mark.parametrize("is_fused", [True, False])
def test_softmax_has_its_true_gradient(is_fused, temperature, normalize, training):
    last = api.Softmax_v2(3, 4, normalize_outputs=normalize, temperature=temperature)
    model = api.chain(api.expand_window(0), last) if is_fused else last
    randomize(model.initialize())
    module, X, dY = as_module(model).train(training), as_leaves(rand(5, 4)), torch.randn(5, 3)
    W, b = module.parameters()
    expected = X @ W.T + b
    if training or normalize:
        expected = (expected / temperature).softmax(-1)
    found, true = (torch.autograd.grad(Y, (X, W, b), dY) for Y in (module(X), expected))
    torch.testing.assert_close(found, true)


def test_names_and_shared_layers():
    assert list(as_module(mixed()).state_dict()) == [
        *["linear_0.W", "linear_0.b", "pytorch_0.0.weight", "pytorch_0.0.bias"],
        *["relu_0.W", "relu_0.b"],
    ]


def test_gradcheck_through_functional_call_leaves_the_model_alone():
    module = as_module(mixed()).double().eval()
    names, values = zip(*module.named_parameters())
    saved, X = module.model.to_bytes(), torch.randn(3, 4, dtype=torch.float64, requires_grad=True)

    def func(X, *weights):
        return torch.func.functional_call(module, dict(zip(names, weights)), (X,))

    weights = [(value.detach() + 0.1).requires_grad_() for value in values]
    assert torch.autograd.gradcheck(lambda *args: func(*args), (X, *weights), fast_mode=True)
    assert module.model.to_bytes() == saved


def test_dropout_follows_the_mode():
    module, X = as_module(mixed()), torch.randn(50, 4)
    assert not torch.equal(module(X), module(X))
    assert_same(module.eval()(X).detach().numpy(), module.model.predict(X.numpy()))
    with torch.no_grad():
        assert not module(X).requires_grad


def agree(module, X):
    """The module computes what its model does, from its parameters' own memory."""
    for name, layer in module.named_children():
        if name == "linear_0":
            layer.b.data += 1
    before = api.to_numpy(module.model.predict(X))
    assert_same(api.to_numpy(module.eval()(X)), before)
    held = module.model.layers[0].get_param("b")
    assert_same(api.to_numpy(module.state_dict()["linear_0.b"]), api.to_numpy(held), atol=0)


def test_either_side_may_change_or_replace_the_weights():
    model, X = mixed(), rand(5, 4)
    module, other = as_module(model), mixed()
    parameters, optimizer = list(module.parameters()), torch.optim.AdamW(module.parameters(), 0.1)
    before = model.predict(X)
    module(X).square().sum().backward()
    optimizer.step()
    assert not numpy.allclose(model.predict(X), before)
    agree(module, X)
    model.from_bytes(other.to_bytes())
    assert_same(module(X).detach().numpy(), other.predict(X))
    assert list(map(id, module.parameters())) == list(map(id, parameters))
    agree(module, X)
    for assign in False, True:
        source = mixed()
        module.load_state_dict(as_module(source).state_dict(), assign=assign)
        assert_same(module(X).detach().numpy(), source.predict(X))
        agree(module, X)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_are_independent(clone):
    module, X = as_module(mixed()), rand(5, 4)
    expected = module.model.predict(X)
    agree(clone(module), X)
    assert_same(module.model.predict(X), expected, atol=0)


@pytest.mark.parametrize("device", ["sim", "sim-mps"])
def test_moving_to_a_device_and_back(device):
    module, X = as_module(window_encoder()).eval(), torch.randn(5, 8)
    module(X).square().sum().backward()
    expected = [p.grad.clone() for p in module.parameters()]
    module.zero_grad()
    target = api.TorchOps(device).device
    Y = module.to(target)(X.to(target))
    assert Y.device == module.model.ops.device == target
    Y.square().sum().backward()
    torch.optim.SGD(module.parameters(), 1, foreach=False).step()
    W = next(node for node in module.model.walk() if node.name == "maxout").get_param("W")
    assert_same(W.get(), module.maxout_0.W.detach().cpu().numpy(), atol=0)
    torch.testing.assert_close([p.grad for p in module.cpu().parameters()], expected)
    assert isinstance(module.model.predict(X), numpy.ndarray)


def test_ragged_tensors_and_frozen_parameters():
    model = api.chain(api.with_array(api.Linear(3, 4)), api.expand_window()).initialize()
    module, data = as_module(model), torch.randn(5, 4, requires_grad=True)
    module.linear_0.W.requires_grad_(False)
    Yr = module(api.Ragged(data, torch.tensor([2, 3])))
    assert_same(Yr.lengths, ints(2, 3, dtype="int64"))
    Yr.data.relu_().sum().backward()
    assert [each.grad is None for each in (data, *module.parameters())] == [False, True, False]


def test_an_edit_between_the_passes_is_noticed():
    module = as_module(mixed())
    loss = module(torch.randn(2, 4)).sum()
    with torch.no_grad():
        module.linear_0.W.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_loss_that_is_kept_keeps_no_activations():
    callbacks = []

    def forward(model, X, is_train):
        callbacks.append(weakref.ref(backprop := lambda dY: dY))
        return X, backprop

    loss = as_module(api.Model("spy", forward))(torch.ones(2, requires_grad=True)).sum()
    loss.backward(retain_graph=True)
    assert callbacks[0]() is not None
    loss.backward()
    assert callbacks[0]() is None


def test_what_cannot_be_a_module():
    with pytest.raises(ValueError, match="'W' of 'linear' has no value"):
        as_module(api.Linear(2, 2))
    with pytest.raises(TypeError, match="Expected a torchinc Model"):
        as_module(torch.nn.ReLU())
    with pytest.raises(TypeError, match="bfloat16"):
        as_module(mixed()).bfloat16()
