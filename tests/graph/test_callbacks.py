"""A callback belongs to its call, and a graph to one state of the model."""

import copy
import itertools
import sys
from contextlib import nullcontext, suppress
from unittest import mock

import numpy
import pytest
import spacy
from graphs import fuses, unfused
from helpers import assert_same, keys, rand
from layer_cases import CASES, build, randomize, window_encoder
from spacy.ml.featureextractor import forward as features_forward

from torchinc import api
from torchinc._graph import Tracer, blocks
from torchinc._spacy import layers as spacy_layers
from torchinc.layers._batches import map_arrays

NO_GRADIENT = "remap_ids", "remap_ids_v2", "strings2arrays"
either_mode = pytest.mark.parametrize("is_train", [True, False], ids=["train", "predict"])


def gradients(model, X, is_train, meanwhile=lambda X, Y: None, fit=lambda dY: dY):
    """Those of the input and the weights, where `meanwhile` comes between call and callback."""
    api.fix_random_seed(1)
    for node in model.walk():
        for name in node.grad_names:
            node.get_grad(name)[...] = 0
    Y, backprop = model(X, is_train=is_train)
    dY = fit(map_arrays(lambda array: rand(*array.shape), Y))
    nodes = list(model.walk())
    meanwhile(X, Y)
    dX = backprop(dY)
    weights = [node.get_grad(name).copy() for node in nodes for name in node.grad_names]
    return dX, weights, numpy.random.random()


def empty_containers(*batches):
    for batch in batches:
        if isinstance(batch, list | tuple):
            empty_containers(*batch)
        if isinstance(batch, list):
            batch.clear()
        elif isinstance(batch, api.Ragged | api.Padded):
            vars(batch).update(dict.fromkeys(vars(batch)))


def negate_weights(model):
    for node in model.walk():
        for name in node.param_names:
            node.set_param(name, -node.get_param(name))


@pytest.mark.parametrize("name", [name for name in CASES if name not in NO_GRADIENT])
@pytest.mark.parametrize("fusion", [nullcontext, unfused])
def test_batches_may_be_reused_and_weights_replaced(name, fusion, monkeypatch):
    monkeypatch.setattr(blocks, "_MIN_LAYERS", 0)
    layer, X = build(api, name)
    randomize(layer)
    model = api.chain(layer, api.noop())

    def meanwhile(X, Y):
        empty_containers(X, Y)
        negate_weights(model)

    for is_train in (True,) if "PyTorch" in name else (True, False):
        with unfused():
            expected = gradients(model, copy.deepcopy(X), is_train)
        with fusion():
            found = gradients(model, copy.deepcopy(X), is_train, meanwhile)
        assert_same(found, expected, atol=1e-4)
        negate_weights(model)


@either_mode
@pytest.mark.parametrize("kind", ["floats", "ids", "list"])
def test_a_graphs_input_may_be_overwritten(kind, is_train):
    model, X = {
        "floats": (window_encoder(), rand(5, 8)),
        "ids": (api.chain(api.Embed(8, 9), window_encoder()), numpy.arange(5)),
        "list": (api.chain(api.with_array(window_encoder()), api.noop()), [rand(5, 8)]),
    }[kind]
    assert fuses(model.initialize(X), X, is_train)
    expected = gradients(model, X, is_train)
    assert_same(gradients(model, X, is_train, lambda X, Y: X[0:5][0].fill(1)), expected, atol=0)


@either_mode
def test_docs_and_the_tree_may_be_edited(is_train):
    spacy_layers.register()
    features = api.Model("features", features_forward, attrs={"columns": ["NORM"]})
    embed = api.with_array(api.chain(api.HashEmbed(8, 20, column=0), window_encoder()))
    model, docs = api.chain(features, embed), list(spacy.blank("en").pipe(["a b c", "d e"]))
    randomize(model.initialize(docs))

    def edit(docs, Ys):
        with docs[0].retokenize() as retokenizer:
            retokenizer.merge(docs[0][:2])
        docs[1][0].norm_ = "other"
        embed.layers[0].layers.pop()

    expected = gradients(model, docs, is_train)
    assert_same(gradients(model, docs, is_train, edit), expected, atol=0)


def test_raw_scores_have_no_gradient():
    model = api.chain(api.Gelu(3, 3), api.Softmax_v2(3, 3, normalize_outputs=False)).initialize()
    X = rand(2, 3)
    assert fuses(model, X)
    with pytest.raises(ValueError, match="unnormalized"):
        model(X, is_train=False)[1](X)


@either_mode
@pytest.mark.parametrize("rate", [0.0, 0.4])
@pytest.mark.parametrize("last", [api.Logistic, api.noop, api.LayerNorm])
@pytest.mark.parametrize("cut", [numpy.s_[:1], numpy.s_[:, :1], 0, (0, 0)], ids=str)
def test_a_gradient_that_the_layers_broadcast_or_refuse(last, rate, cut, is_train):
    model = api.chain(api.Gelu(3, 4, dropout=rate), api.Gelu(3, 3), last(), api.Dropout(rate))
    X = rand(5, 4)
    randomize(model.initialize(X))

    def outcome():
        with suppress(ValueError):
            return gradients(model, X, is_train, fit=lambda dY: dY[cut])

    assert fuses(model, X, is_train)
    found = outcome()
    with unfused():
        expected = outcome()
    assert_same(found, expected, atol=1e-4)
    assert expected is not None or last is not api.Logistic


@either_mode
def test_a_gradient_is_broadcast_through_the_calls_own_input_and_weights(is_train):
    model = api.chain(api.Linear(3, 4), api.Logistic(), api.Dropout(0.3)).initialize()
    X, first_row = rand(5, 4), lambda dY: dY[:1]

    def edit(X, Y):
        X[:] = 0
        negate_weights(model)

    with unfused():
        expected = gradients(model, X, is_train, fit=first_row)
    W = model.layers[0].get_param("W")
    assert_same(gradients(model, X, is_train, edit, first_row), expected)
    assert_same(model.layers[0].get_param("W"), -W)


def test_a_gradient_is_not_broadcast_through_other_layers():
    inner = api.chain(api.Gelu(4, 4), api.Gelu(4, 4))
    model = api.chain(inner, api.Logistic()).initialize()
    with pytest.raises(ValueError, match=r"'dY' should have shape \(5, 4\)"):
        gradients(model, rand(5, 4), True, lambda *_: inner.layers.pop(), lambda dY: dY[:1])


def test_a_predictions_callback_outlasts_an_optimizers_step():
    model, X = window_encoder(), rand(5, 8)
    expected, callbacks = model(X, False)[1](X), [model(X, False)[1] for _ in range(2)]
    for _ in range(2):
        model.begin_update(X)[1](X)
        model.finish_update(api.Adam(0.1))
    assert abs(model(X, False)[1](X) - expected).max() > 0.1
    assert_same([callback(X) for callback in callbacks], [expected] * 2, atol=0)


def during_each_moment(edit, call):
    """Stands for another thread: runs `call` again and again, with `edit` ever later within it.

    A moment is where the tracer has answered a definition, or has read a layer's children.
    """
    layers = property(lambda model: model._layers)  # The real getter is in C, and has no frame.
    marks = Tracer.child, Tracer.attr, Tracer.ids, Tracer.add, layers.fget
    codes = {function.__code__ for function in marks}
    for moment in itertools.count():
        events = itertools.count()

        def watch(frame, event, _, moment=moment, events=events):
            if event == "return" and frame.f_code in codes and next(events) == moment:
                edit()

        sys.setprofile(watch)
        try:
            # This call may give either answer, or an error.
            with mock.patch.object(api.Model, "layers", layers), suppress(LookupError, ValueError):
                call()
        finally:
            sys.setprofile(None)
        if next(events) <= moment:
            return
        yield


@pytest.mark.parametrize("edited", ["root", "child", "attribute"])
def test_an_edit_while_a_graph_is_built_leaves_no_wrong_graph(edited):
    index, tables = [0, 1], [api.HashEmbed(1, 9, column=i, seed=i).initialize() for i in range(2)]
    joined, X = api.concatenate(*tables), keys(3, 2)
    model = api.chain(joined, api.array_getitem((slice(None), index)), api.Logistic())
    items = {"root": model.layers, "child": joined.layers, "attribute": index}[edited]
    before, expected = list(items), model.predict(X)
    blocks._PLANS.pop(id(model))
    for _ in during_each_moment(items.pop, lambda: model.predict(X)):
        assert len(items) < len(before)
        items[:] = before
        assert_same(model.predict(X), expected)
        blocks._PLANS.pop(id(model))
