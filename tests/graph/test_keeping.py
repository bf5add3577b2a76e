"""A graph is kept between calls, and nobody else can tell."""

import copy
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy
import pytest
from graphs import assert_same_as_layers, fuses, unfused
from helpers import assert_same, ints, keys, rand
from layer_cases import randomize, window_encoder

from torchinc import api
from torchinc._graph import blocks, kept_graphs, run


@pytest.fixture
def planning():
    with mock.patch.object(blocks, "_plan", wraps=blocks._plan) as spy:
        yield spy


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_training_and_prediction_are_each_planned_once(planning):
    model, optimizer = window_encoder().layers[1], api.Adam()
    planning.reset_mock()
    for rows in range(1, 5):
        api.set_dropout_rate(model, 0.1 * rows)
        Y, backprop = model.begin_update(rand(rows, 8))
        backprop(Y)
        model.finish_update(optimizer)
        with model.use_params(optimizer.averages):
            model.predict(rand(rows, 8))
    assert planning.call_count == 2


def test_a_kept_graph_follows_the_dropout_rate():
    model, X = api.chain(api.Embed(8, 5, dropout=0.5), window_encoder()), ints(1, 2, 4, 2)
    model.initialize()
    for rate in 0.2, 0.7, 0, None, numpy.float32(0.4):
        assert fuses(api.set_dropout_rate(model, rate), X, is_train=True)
        assert_same_as_layers(model, X)


def test_the_graph_that_runs_prints():
    model = api.chain(api.expand_window(1), api.Maxout(2, 6)).initialize()
    model.begin_update(X := rand(3, 2)), model.predict(X)
    training, prediction, sentence = map(str, kept_graphs(model))
    assert training.splitlines() == [
        "graph(%0: objects, %1: float32[n0, 2], %2: float32[6, 6], %3: float32[6]):",
        "  %4: float32[n0, 6] = convolution(%1, %2, %3, window=1)",
        "  %5: float32[n0, 2] = maxout(%4, pieces=3)",
        "  return %5",
    ]
    assert "= in_chunks(%1, %2, %3, by_row=1, reach=1" in prediction
    assert "\n    body(%1: float32[n0, 2]" in prediction
    assert "= windows_without_padding(" in sentence and "body" not in sentence


def test_a_refusal_is_kept_until_its_cause_is_gone(planning):
    model, X = api.chain(api.Gelu(3, 3), api.Gelu(3, 3)).initialize(), rand(2, 3)
    last = model.layers[1]
    forward, W = last._func, last.get_param("W")
    for spoil, mend in [
        (lambda: api.with_debug(last), lambda: last.replace_callbacks(forward)),
        (lambda: last.set_param("W", W.astype("float64")), lambda: last.set_param("W", W)),
    ]:
        spoil()
        planning.reset_mock()
        assert not fuses(model, X) and not fuses(model, X) and planning.call_count == 1
        mend()
        assert fuses(model, X)


def test_edits_within_a_list_attribute_and_to_a_reference_are_noticed():
    picked = api.array_getitem((slice(None), [0, 1]))
    attention = api.ParametricAttention_v2(nO=2, key_transform=api.Gelu(2, 2))
    model = api.chain(api.with_array(picked), attention)
    X = api.Ragged(rand(5, 3), ints(2, 3))
    randomize(model.initialize(X))
    assert_same_as_layers(model, X)
    picked.attrs["index"][1][0] = 2
    assert_same_as_layers(model, X)
    attention._refs["key_transform"] = api.sigmoid_activation()
    assert fuses(model, X)
    assert_same_as_layers(model, X)


def _through_a_proxy(layer):
    W = 2 * layer.get_param("W")
    layer._params.proxy = mock.Mock(get_param=lambda _, name: W if name == "W" else W[0])


WEIGHT_EDITS = {
    "in place": lambda layer: layer.get_param("W").fill(2),
    "replaced": lambda layer: layer.set_param("W", rand(3, 3)),
    "transposed": lambda layer: layer.set_param("W", layer.get_param("W").T),
    "reversed": lambda layer: layer.set_param("W", layer.get_param("W")[::-1]),
    "in the store": lambda layer: layer._params._params.update({(layer.id, "W"): rand(3, 3)}),
    "loaded": lambda layer: layer.from_bytes(api.Linear(3, 3).initialize().to_bytes()),
    "a proxy": _through_a_proxy,
}


@pytest.mark.parametrize("edit", WEIGHT_EDITS)
def test_kept_views_of_weights_follow_each_edit(edit):
    model, X = api.chain(api.Linear(3, 3), api.Linear(3, 3)).initialize(), rand(2, 3)
    for change in WEIGHT_EDITS[edit], lambda layer: layer.get_param("W").__imul__(-1):
        before = model.predict(X)
        change(model.layers[1])
        with unfused():
            expected = model.predict(X)
        assert_same(model.predict(X), expected)
        assert fuses(model, X) and not numpy.allclose(before, expected)


def test_a_weight_that_is_reshaped_in_place_or_unset_is_noticed():
    model, X = api.chain(api.Linear(3, 3), api.Linear(2, 3)).initialize(), rand(2, 3)
    last = model.layers[1]
    model.predict(X)
    last.get_param("W").shape = 3, 2
    with pytest.raises(ValueError):
        model.predict(X)
    last.get_param("W").shape = 2, 3
    model.predict(X)
    last.set_param("W", None)
    with pytest.warns(UserWarning, match="is unset"):
        model.predict(X)


def test_a_patched_model_call_sees_each_layer():
    model, X = window_encoder(), rand(3, 8)
    model.predict(X)
    with mock.patch.object(
        api.Model, "__call__", autospec=True, side_effect=api.Model.__call__
    ) as spy:
        model.predict(X)
    assert spy.call_count == len(list(model.walk())) - 1


def test_a_patched_get_param_gives_the_weights(monkeypatch):
    model, X = api.chain(api.Linear(3, 3), api.Linear(3, 3)).initialize(), rand(2, 3)
    Y, get_param = model.predict(X), api.Model.get_param
    monkeypatch.setattr(api.Model, "get_param", lambda *args: 2 * get_param(*args))
    assert_same(model.predict(X), 4 * Y)


def test_nothing_is_kept_alive(no_collector):
    model, X = api.chain(api.Gelu(3, 3), api.Swish(3, 3), api.Linear(3, 3)).initialize(), rand(2, 3)
    model.attrs["itself"] = lambda model=model: model
    Y = model.predict(X)
    model.begin_update(X)
    others = [weakref.ref(each) for each in (X, Y, model.layers[0].get_param("W"), model.layers[2])]
    model.layers[0].set_param("W", rand(3, 3))
    del X, Y, model.layers[2]
    assert [each() for each in others] == [None] * 4
    whole = weakref.ref(model)
    del model
    gc.collect()
    assert whole() is None


def test_calls_change_no_pickle_copy_or_saved_bytes():
    model, X = window_encoder(), rand(3, 8)
    before = pickle.dumps(model), model.to_bytes()
    expected = model.predict(X)
    assert (pickle.dumps(model), model.to_bytes()) == before
    for twin in model.copy(), copy.deepcopy(model), pickle.loads(before[0]):
        randomize(twin)
        assert_same_as_layers(twin, X)
    assert_same(model.predict(X), expected, atol=0)


def test_threads_share_a_model_while_its_graph_is_replaced():
    tables = api.concatenate(*(api.HashEmbed(4, 50, column=i, seed=i) for i in range(2)))
    model = api.chain(tables, window_encoder()).initialize(keys(2, 2))
    batches = [keys(1 + i % 9, 2) for i in range(40)]
    with unfused():
        expected = list(map(model.predict, batches))

    def predict(X):
        if len(X) == 1:
            blocks._PLANS.pop(id(model), None)
        return model.predict(X)

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(predict, batches * 5)), expected * 5, atol=1e-4)


def test_a_thread_that_stops_while_it_builds_a_graph_holds_up_no_other(monkeypatch):
    """A forked worker inherits such a thread's locks, and an interrupt can leave them held too."""
    models, X = [window_encoder() for _ in range(2)], rand(3, 8)
    stopped, released, usual = threading.Event(), threading.Event(), run.generated

    def stop_once(*arguments, **options):
        if not stopped.is_set():
            stopped.set()
            released.wait()
        return usual(*arguments, **options)

    monkeypatch.setattr(run, "generated", stop_once)
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(models[0].predict, X)
            assert stopped.wait(30)
            assert len(pool.submit(models[1].predict, X).result(30)) == 3
        finally:
            released.set()


def test_a_deep_model_is_fused_in_parts():
    model = api.Linear(2, 2).initialize()
    for _ in range(250):
        model = api.chain(model, api.sigmoid_activation())
        model.name = "deep"
    found = model.predict(X := rand(3, 2))
    with unfused():
        assert_same(found, model.predict(X))
