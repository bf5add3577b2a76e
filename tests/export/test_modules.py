"""`to_torch` gives an ordinary torch module that computes what the model does."""

import copy
import io
import warnings
from functools import partial

import numpy
import pytest
import torch
from exporting import (
    EXPORTED,
    NOT_EXPORTED,
    ROUTES,
    assert_close,
    assert_route_agrees,
    exported_case,
    longer,
    rows_of,
)
from helpers import ints, keys, rand
from layer_cases import CASES, build, randomize, window_encoder
from torch.fx.experimental.proxy_tensor import make_fx
from trees import random_tree

from torchinc import api
from torchinc.export import ExportError, lowering, to_torch
from torchinc.nn import as_module

traces = pytest.mark.skipif(torch.__version__ < "2.13", reason="Tracing needs torch 2.13.")


@pytest.mark.parametrize("name", EXPORTED)
def test_each_layer(name):
    model, X, module = exported_case(name)
    inputs, expected = module.inputs_for(longer(X)), rows_of(model.predict(longer(X)))
    assert_close(module(*inputs), expected)
    near = partial(torch.testing.assert_close, atol=0.3, rtol=0.1, check_dtype=False)
    with torch.autocast("cpu"):
        near(module(*inputs), expected)
    halved = [each.bfloat16() if each.is_floating_point() else each for each in inputs]
    if "LSTM" not in name or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        near(copy.deepcopy(module).to(torch.bfloat16)(*halved), expected)


@pytest.mark.parametrize("name", [name for name in EXPORTED if name != "with_array pad"])
def test_the_input_needs_no_example(name):
    model, X = build(api, name)
    randomize(model)
    module = to_torch(model)
    assert_close(module(*module.inputs_for(X)), rows_of(model.predict(X)))


@pytest.mark.parametrize("name", [name for name in EXPORTED if "Softmax" not in name])
def test_autograd_gives_the_layers_gradients(name):
    model, X, module = exported_case(name)
    inputs = [each.requires_grad_(each.is_floating_point()) for each in module.inputs_for(X)]
    outputs = module.train()(*inputs)
    sum(Y.square().sum() / 2 for Y in (outputs if type(outputs) is tuple else [outputs])).backward()
    Y, backprop = model.begin_update(X)
    if isinstance(Y, api.Padded):  # Its padding is no part of the module's output.
        Y = model.ops.list2padded(model.ops.padded2list(Y))
    if "tuplify padded" not in name:
        backprop(copy.deepcopy(Y))
        twin = as_module(model)
        for (node, key), _ in twin._weights().items():
            if node.has_grad(key):
                found = module.get_parameter(f"{twin._layer_names[node]}.{key}").grad
                assert_close(found, torch.from_numpy(node.get_grad(key)))


@pytest.mark.parametrize("name", [name for name in NOT_EXPORTED if name in CASES])
def test_the_others_are_refused(name):
    model, X = build(api, name)
    with pytest.raises(ExportError):
        to_torch(model, X)


def test_every_registered_layer_is_exported_or_listed():
    known = {name.split()[0] for name in (*CASES, *NOT_EXPORTED)}
    known |= {"chain_no_types", "PyTorchWrapper_v2", "PyTorchWrapper_v3", "PyTorchRNNWrapper"}
    layers = api.registry.layers.get_all().values()
    assert {each.__name__ for each in layers if each.__module__.startswith("torchinc")} <= known


@pytest.mark.parametrize("seed", range(40))
def test_generated_trees(seed):
    model, X = random_tree(seed)
    module = to_torch(model, X)
    assert_close(module(*module.inputs_for(X)), rows_of(model.predict(X)))


def text_classifier(pad):
    tables = api.concatenate(*(api.HashEmbed(4, 50, column=i) for i in range(2)))
    encoder = api.with_array(window_encoder(dense=api.Gelu), pad=pad)
    pooled = api.chain(api.list2ragged(), api.ParametricAttention(), api.reduce_mean())
    model = api.chain(api.with_array(tables), encoder, pooled, api.Softmax(3))
    X = [keys(rows, 2) for rows in (3, 0, 5, 1, 0)]
    randomize(model.initialize(X))
    return model, X


@traces
@pytest.mark.slow
@pytest.mark.parametrize("route, pad", [*((route, 2) for route in ROUTES), ("export", 1)])
def test_each_route(route, pad):
    if route == "onnx":
        pytest.importorskip("onnxscript")
    model, X = text_classifier(pad)
    assert_route_agrees(route, model, X, to_torch(model))


def test_weights_are_a_copy_and_the_module_pickles():
    model, X = text_classifier(2)
    module, expected = to_torch(model), rows_of(model.predict(X))
    assert module.state_dict().keys() == as_module(model).state_dict().keys()
    randomize(model)
    torch.save(module, buffer := io.BytesIO())
    loaded = torch.load(io.BytesIO(buffer.getvalue()), weights_only=False)
    for each in module, loaded, copy.deepcopy(module):
        assert_close(each(*each.inputs_for(X)), expected)
    with torch.no_grad():
        loaded.softmax_0.W.zero_(), loaded.softmax_0.b.zero_()
    assert_close(loaded(*loaded.inputs_for(X)), torch.full_like(expected, 1 / 3))


def test_shared_layers_and_tied_weights_stay_one_parameter():
    first, second = api.Linear(3, 3).initialize(), api.Linear(3, 3).initialize()
    second.set_param("W", first.get_param("W"))
    assert len(list(to_torch(api.chain(first, second, first)).parameters())) == 3


def test_dropout_follows_the_mode():
    module, X = to_torch(api.Dropout(0.5)), torch.ones(100, 4)
    assert torch.equal(module(X), X) and module.train()(X).unique().tolist() == [0, 2]


def test_a_wrapped_module_is_carried_over_as_it_was():
    inner = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.BatchNorm1d(5))
    model = api.chain(api.Relu(3, 4), api.PyTorchWrapper(inner), api.Linear(2, 5)).initialize()
    module, X = to_torch(model), rand(6, 4)
    assert_close(module(torch.from_numpy(X)), rows_of(model.predict(X)))
    assert module.pytorch_0 is not inner and module.pytorch_0[1].num_batches_tracked == 0


def scaled_forward(model, X, is_train):
    Y, _ = model.layers[0](X, is_train)
    return Y * model.get_param("scale"), None


class Scaled(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.inner = to_torch(layer.layers[0])
        self.scale = torch.nn.Parameter(torch.tensor(layer.get_param("scale")))

    def forward(self, X):
        return self.inner(X) * self.scale


def test_a_users_layer_is_named_until_it_has_a_lowering():
    forward = partial(scaled_forward)
    own = api.Model("scaled", forward, layers=[api.Gelu(3, 4)], params={"scale": rand(3)})
    own.layers[0].initialize()
    model, X = api.chain(api.with_array(own), api.reduce_sum()), api.Ragged(rand(5, 4), ints(2, 3))
    with pytest.raises(ExportError, match=r"'scaled' \(#3\).*torchinc.export.lowering"):
        to_torch(model)
    lowering(forward)(Scaled)
    module = to_torch(model)
    assert_close(module(*module.inputs_for(X)), rows_of(model.predict(X)))
    assert len(list(module.parameters())) == 3


def test_errors():
    with pytest.raises(ExportError, match=r"'linear' \(#1\).*Initialize"):
        to_torch(api.Linear(2, 2))
    with pytest.raises(ExportError, match="Pass a sample input"):
        to_torch(api.array_getitem((slice(None), slice(1, None))))
    with pytest.raises(TypeError, match="Expected a torchinc Model"):
        to_torch(torch.nn.Linear(2, 2))
    module = to_torch(api.reduce_sum())
    with pytest.raises(TypeError, match=r"\(2-d floats, 1-d integers\).*got \(2-d floats\)"):
        module(torch.ones(2, 2))
    with pytest.raises(TypeError, match=r"got \(ndarray\)"):
        module(numpy.ones((2, 2)))


@pytest.mark.parametrize("tracer", ["jit", "export", "make_fx", "fx"])
def test_as_module_refuses_to_be_traced(tracer):
    module, X = as_module(api.Maxout(4, 3, normalize=True).initialize()).eval(), torch.ones(2, 3)
    trace = {
        "jit": lambda: torch.jit._trace.trace(module, (X,)),
        "export": lambda: torch.export.export(module, (X,), strict=False),
        "make_fx": lambda: make_fx(module)(X),
        "fx": lambda: torch.fx.symbolic_trace(torch.nn.Sequential(module)),
    }
    with warnings.catch_warnings(), pytest.raises(RuntimeError, match="to_torch"):
        warnings.simplefilter("ignore")
        trace[tracer]()


def test_as_module_runs_under_torch_compile():
    module = as_module(api.Maxout(4, 3, normalize=True).initialize()).eval()
    compiled = torch.compile(torch.nn.Sequential(torch.nn.Tanh(), module), backend="eager")
    for X in torch.randn(2, 5, 3):
        torch.testing.assert_close(compiled(X), module(X.tanh()))
    compiled(X).square().sum().backward()
    assert module.maxout_0.W.grad.any()
