import copy
import inspect
import pickle
from unittest.mock import MagicMock

import numpy
import pytest
import thinc.api
import torch
from helpers import arrays_in, assert_same, finite_differences, ints, rand
from layer_cases import CASES, build, randomize
from numpy.testing import assert_allclose

from torchinc import api, compat
from torchinc.layers.resizable import resize_linear_weighted, resize_model
from torchinc.types._nested import convert_recursive


def mapped(func, batch):
    """A copy of the batch, with func applied to its float data."""

    def convert(item):
        if isinstance(item, numpy.ndarray):
            return func(item) if item.dtype.kind == "f" else item
        item = copy.copy(item)
        item.data = func(item.data)
        return item

    return convert_recursive(lambda item: hasattr(item, "data"), convert, batch)


def noise_like(batch):
    return mapped(lambda array: rand(*array.shape, dtype=array.dtype), batch)


@pytest.mark.parametrize("name", CASES)
def test_same_bytes_and_outputs_as_thinc(name):
    (ours, X), (theirs, their_X) = build(api, name), build(thinc.api, name)
    assert ours.to_bytes() == theirs.to_bytes()
    randomize(ours)
    theirs.from_bytes(ours.to_bytes())
    assert_same(ours.predict(X), theirs.predict(their_X))
    assert_same(ours.begin_update(X)[0], theirs.begin_update(their_X)[0])


@pytest.mark.parametrize("name", ["chain", "clone", "Maxout with norm", "LSTM deep", "tuplify"])
def test_same_weights_as_thinc_without_samples(name):
    saved = []
    for library in api, thinc.api:
        model, _ = build(library, name)
        saved.append(library.chain(model, library.with_reshape(library.Relu(2, 2))).initialize())
    assert saved[0].to_bytes() == saved[1].to_bytes()


# Softmax's backward pass is deliberately not its derivative, and the rest have no float output.
NOT_DIFFERENTIABLE = ("Softmax", "remap_ids", "strings2arrays")


@pytest.mark.parametrize("name", [n for n in CASES if not n.startswith(NOT_DIFFERENTIABLE)])
def test_gradients_are_true_and_arguments_untouched(name):
    model, X = build(api, name)
    randomize(model, "float64")
    X = mapped(lambda array: array.astype("float64"), X)
    Y, backprop = model.begin_update(X)
    dY = noise_like(Y)
    before = copy.deepcopy((X, Y, dY))
    dX = backprop(dY)
    assert_same((X, Y, dY), before, atol=0)

    def objective():
        return sum((y * d).sum() for y, d in zip(arrays_in(model.predict(X)), arrays_in(dY)))

    pairs = [
        (node.get_param(param), node.get_grad(param))
        for node in model.walk()
        for param in node.param_names
        if param != "HC0"  # As in thinc, an LSTM's initial state is not trained.
    ]
    if all(array.dtype.kind == "f" for array in arrays_in(X)):
        pairs += zip(arrays_in(X), arrays_in(dX), strict=True)
    assert pairs
    for array, gradient in pairs:
        assert_allclose(gradient, finite_differences(objective, array), atol=1e-6)


@pytest.mark.parametrize("name", ["Softmax", "Softmax_v2"])
def test_softmax_with_cross_entropy_descends_the_log_loss(name):
    model, X = build(api, name)
    randomize(model, "float64")
    X, labels = X.astype("float64"), ints(0, 2, 1, 1, 0)
    Y, backprop = model.begin_update(X)
    dX = backprop(api.CategoricalCrossentropy(normalize=False).get_grad(Y, labels))
    for array, gradient in (X, dX), (model.get_param("W"), model.get_grad("W")):
        expected = finite_differences(
            lambda: -numpy.log(model.predict(X)[range(5), labels]).sum(), array
        )
        assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_copies_compute_the_same(name):
    model, X = build(api, name)
    randomize(model)
    for twin in model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_same(twin.predict(X), model.predict(X), atol=0)
        assert not {node.id for node in twin.walk()} & {node.id for node in model.walk()}


@pytest.mark.parametrize("name", ["Linear", "list2ragged", "LSTM", "with_array ragged", "with_cpu"])
def test_dropout_masks_both_passes_alike(name):
    _, X = build(api, name)
    ones = mapped(numpy.ones_like, X)
    Y, backprop = api.Dropout(0.5).begin_update(ones)
    assert {value for array in arrays_in(Y) for value in array.flat} == {0, 2}
    assert_same(backprop(ones), Y)
    assert api.Dropout(0.5).predict(X) is X


@pytest.mark.parametrize("layer", [api.Embed, api.HashEmbed])
def test_embedding_dropout_takes_whole_columns(layer):
    model = layer(40, 5, dropout=0.5).initialize()
    Y, backprop = model.begin_update(ints(1, 2, 4))
    backprop(numpy.ones_like(Y))
    dropped = (Y == 0).all(0)
    assert 0 < dropped.sum() < 40
    assert (Y[:, ~dropped] != 0).all()
    assert ((model.get_grad("E") == 0).all(0) == dropped).all()


NO_ROWS = [rand(0, 4), rand(0, 4)]


@pytest.mark.parametrize(
    "model,X,shapes",
    [
        (api.Maxout(3, 4, normalize=True), rand(0, 4), [(0, 3)]),
        (api.HashEmbed(3, 5, column=1), numpy.zeros((0, 2), "uint64"), [(0, 3)]),
        (api.Embed(3, 5, column=1), numpy.zeros((0, 0), "int32"), [(0, 3)]),
        (api.with_array(api.Relu(3, 4, normalize=True)), [], []),
        (api.with_array(api.Linear(3, 4), pad=2), NO_ROWS, [(0, 3)] * 2),
        (api.with_padded(api.LSTM(2, 4, bi=True)), NO_ROWS, [(0, 2)] * 2),
        (api.with_padded(api.LSTM(2, 4)), [rand(0, 4), rand(2, 4)], [(0, 2), (2, 2)]),
        (api.with_padded(api.LSTM(2, 4)), [], []),
        (api.with_ragged(api.ParametricAttention(4)), NO_ROWS, [(0, 4)] * 2),
        (api.chain(api.list2ragged(), api.reduce_mean()), NO_ROWS, [(2, 4)]),
    ],
)
def test_empty_input_is_ordinary(model, X, shapes):
    Y, backprop = model.initialize().begin_update(X)
    assert [y.shape for y in arrays_in(Y)] == shapes
    assert list(map(len, arrays_in(backprop(Y)))) == list(map(len, arrays_in(X)))


@pytest.mark.parametrize(
    "action,message",
    [
        (lambda: api.Linear(2, 3).initialize().predict(rand(1, 4)), "'linear'.*width 4, where 3"),
        (lambda: api.LayerNorm(3).initialize().predict(rand(2, 2)), "should have shape"),
        (lambda: api.with_padded(api.LSTM(2, 3)).initialize().predict([rand(4, 2)]), "width 2"),
        (lambda: api.premap_ids({"a": 1}), "integers"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_embed_counts_negative_ids_from_the_end_in_both_passes():
    model = api.Embed(2, 3).initialize()
    Y, backprop = model.begin_update(ints(-1))
    backprop(numpy.ones_like(Y))
    assert_same(Y[0], model.get_param("E")[2])
    assert model.get_grad("E").tolist() == [[0, 0], [0, 0], [1, 1]]


def test_premap_table_is_saved_and_thinc_can_still_load_it():
    saved, X = api.premap_ids({5: 1, 2**40: 2}, 9).to_bytes(), numpy.array([5, 6, 2**40])
    assert api.premap_ids({}).from_bytes(saved).predict(X).tolist() == [[1], [9], [2]]
    theirs = thinc.api.premap_ids({5: 1, 2**40: 2}).from_bytes(saved)
    assert theirs.predict(X).tolist() == [[1], [9], [2]]


def test_resizing_keeps_the_old_outputs():
    model, X = api.resizable(api.Linear(2, 3), resize_linear_weighted).initialize(), rand(4, 3)
    before = model.predict(X)
    assert_same(resize_model(model, 4).predict(X), numpy.pad(before, ((0, 0), (0, 2))))


def test_signpost_intervals(monkeypatch):
    monkeypatch.setattr(compat, "has_os_signpost", True)
    signposter = MagicMock()
    model = api.with_signpost_interval(api.Linear(2, 3), signposter).initialize()
    model.begin_update(rand(1, 3))[1](rand(1, 2))
    labels = [call.args[0] for call in signposter.use_interval.call_args_list]
    assert labels == ["linear init", "linear forward", "linear backprop"]


def test_validation_sees_through_wrappers():
    with (
        api.data_validation(True),
        pytest.warns(UserWarning, match="expected 2, got 3"),
    ):
        api.with_nvtx_range(api.Linear(2)).initialize(X=rand(1, 2, 3))


def test_branches_over_text_may_give_any_gradient():
    def extractor(width):
        return api.Model("features", lambda _, X, is_train: (rand(len(X), width), lambda dY: dY))

    Y, backprop = api.concatenate(extractor(2), extractor(3)).begin_update(["some", "words"])
    assert_same(backprop(Y), Y[:, :2])


@pytest.mark.parametrize("name", ["chain", "LSTM deep", "siamese", "ParametricAttention_v2"])
def test_a_callers_autocast_changes_nothing(name):
    model, X = build(api, name)

    def both_passes():
        Y, backprop = model.begin_update(X)
        return model.predict(X), Y, backprop(Y)

    expected = both_passes()
    with torch.autocast("cpu"):
        assert_same(both_passes(), expected, atol=0)


def test_branches_may_give_gradients_for_only_their_own_item():
    def item(index):
        return api.Model("item", lambda _, X, is_train: (X[index], lambda dY: (dY,)))

    Y, backprop = api.concatenate(item(0), item(1)).begin_update((rand(2, 3), rand(2, 4)))
    assert_same(backprop(Y), (Y[:, :3],))


def test_every_registered_layer_has_a_case():
    built = {
        inspect.unwrap(node._func).__module__ for n in CASES for node in build(api, n)[0].walk()
    }
    built |= {getattr(api, name).__module__ for name in CASES if hasattr(api, name)}
    registered = {layer.__module__ for layer in api.registry.layers.get_all().values()}
    ours = {name for name in registered if name.startswith("torchinc.layers")}
    # These have tests of their own.
    elsewhere = {"premap_ids", "torchscriptwrapper", "mxnetwrapper"}
    assert {name.rpartition(".")[2] for name in ours - built} <= elsewhere
