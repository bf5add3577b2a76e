"""Each layer's graph computes what its forward function does, or it is refused with a reason."""

from unittest import mock

import numpy
import pytest
import spacy
from graphs import assert_same_as_layers, fuses, results, unfused
from helpers import assert_same, ints, rand
from layer_cases import CASES, build, randomize
from spacy.ml.extract_ngrams import forward as ngrams_forward
from spacy.ml.featureextractor import forward as features_forward
from spacy.ml.staticvectors import forward as vectors_forward
from spacy.vectors import Vectors

from torchinc import api
from torchinc._graph import blocks, refusals
from torchinc._spacy import layers as spacy_layers
from torchinc.backends.ops import LAYER_METHODS

HAND_WRITTEN = "its backprop is hand-written; torchinc.nn.torch_forward would let it fuse"
REFUSED = {
    **dict.fromkeys(("PyTorchLSTM", "PyTorchWrapper", "with_debug", "with_flatten"), HAND_WRITTEN),
    **dict.fromkeys(("remap_ids", "remap_ids_v2", "strings2arrays", "with_flatten_v2"), None),
    **dict.fromkeys(("SparseLinear", "SparseLinear_v2"), "its features were not made within"),
    "array_getitem repeated": "its index picks rows",
    "with_array padded": "its input is not sequences in the form list or ragged",
}


@pytest.mark.parametrize("name", CASES)
def test_each_layer(name, monkeypatch):
    monkeypatch.setattr(blocks, "_MIN_LAYERS", 0)
    layer, X = build(api, name)
    randomize(layer)
    if isinstance(X, api.Padded):  # A graph has these only within it.
        X, layer = layer.ops.padded2list(X), api.chain(api.list2padded(), layer)
    Y, ending = layer.predict(X), [api.noop()]
    if isinstance(Y, api.Padded):
        ending = [api.padded2list()]
    elif isinstance(Y, tuple) and isinstance(Y[0], api.Padded):
        ending = [api.with_getitem(position, api.padded2list()) for position in range(len(Y))]
    model = api.chain(layer, *ending)
    assert fuses(model, X) == (name not in REFUSED)
    assert fuses(model, X, is_train=True) == (name not in (*REFUSED, "uniqued"))
    if name not in REFUSED:
        assert_same_as_layers(model, X)
    elif REFUSED[name]:
        assert next(iter(refusals(model).values())).startswith(REFUSED[name])


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSED])
def test_no_graph_bypasses_a_replaced_method(name, monkeypatch):
    monkeypatch.setattr(blocks, "_MIN_LAYERS", 0)
    layer, X = build(api, name)
    if isinstance(X, api.Padded):
        X, layer = layer.ops.padded2list(X), api.chain(api.list2padded(), layer)
    model = api.chain(layer, api.noop())

    def calls(*methods):
        ops = api.NumpyOps()
        vars(ops).update({each: mock.Mock(wraps=getattr(ops, each)) for each in methods})
        model._to_ops(ops)
        for is_train in False, True:
            Y, backprop = model(X, is_train)
            backprop(Y)
        return {each: getattr(ops, each).call_count for each in methods}

    for method in [each for each, count in calls(*LAYER_METHODS).items() if count]:
        found = calls(method)
        with unfused():
            assert 0 < calls(method)[method] <= found[method]


def test_a_replaced_method_takes_out_only_the_layers_that_call_it():
    class Custom(api.NumpyOps):
        def swish(self, X, inplace=False):
            return X

    model, X = api.chain(api.Gelu(3, 3), api.Gelu(3, 3), api.Swish(3, 3)).initialize(), rand(2, 3)
    model._to_ops(Custom())
    assert blocks.leading_block(model, 0, X, False)[0] == 2
    assert refusals(model) == {model.layers[2]: "Ops.swish has been replaced"}


def test_a_refusal_names_its_layer():
    odd = api.Model("odd", lambda model, X, is_train: (X, lambda dY: dY))
    model = api.chain(api.Gelu(3), api.Swish(3), api.residual(api.chain(api.Linear(3), odd)))
    model.initialize(rand(2, 3)).predict(rand(2, 3))
    assert refusals(model) == {odd: HAND_WRITTEN}


def outcome(model, X):
    try:
        return model.predict(X)
    except Exception as error:
        return type(error).__name__, str(error)


@pytest.mark.parametrize(
    "layer, X",
    [
        (api.reduce_max, api.Ragged(rand(3, 4), ints(3, 0))),
        (api.reduce_first, api.Ragged(rand(3, 4), ints(0, 3))),
        (api.reduce_sum, api.Ragged(rand(3, 4), ints(1, 1))),
        (api.reduce_sum, api.Ragged(rand(3, 4), ints(2, 2))),
        (api.reduce_sum, api.Ragged(rand(3, 4), ints(4, -1))),
        (api.reduce_mean, api.Ragged(rand(0, 4), ints(0, 0))),
        (api.list2array, [rand(0, 4), rand(0, 4)]),
        (api.list2array, [rand(0, 0), rand(2, 4)]),
        (api.list2array, [rand(2, 3), rand(2, 4)]),
        (lambda: api.Embed(4, 5), ints(1, 5)),
        (lambda: api.Embed(4, 5), ints(1, -5)),
        (lambda: api.Embed(4, 5), ints(1, 2**64 - 1, dtype="uint64")),
        (lambda: api.Linear(4, 4), rand(2, 4, dtype="float64")),
        (lambda: api.Linear(4, 4), rand(0, 4)),
    ],
)
def test_odd_input_gets_the_layers_own_answer_or_error(layer, X):
    model = api.chain(layer(), api.Gelu(2, 4), api.Linear(2, 2)).initialize()
    found = outcome(model, X)
    with unfused():
        assert_same(found, outcome(model, X))


def spacy_layer(forward, **options):
    """As spaCy builds it under the hook."""
    spacy_layers.register()
    return api.Model("spacy", forward, **options)


def some_docs(repeats, vectors="default"):
    nlp = spacy.blank("en")
    if vectors == "floret":
        options = {"minn": 2, "maxn": 3, "hash_count": 2, "mode": "floret"}
        nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=rand(30, 5), **options)
    else:
        for word in ["the", "cat", "sat"]:
            nlp.vocab.set_vector(word, rand(5))
    return list(nlp.pipe(["The cat sat on the mat", "", "cat", "the cat the cat the"] * repeats))


@pytest.mark.parametrize("vectors", ["default", "floret"])
@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize("dropout", [None, 0.3])
def test_spacys_features_and_vectors(vectors, repeats, dropout):
    features = spacy_layer(
        features_forward, attrs={"columns": [spacy.attrs.NORM, spacy.attrs.SHAPE]}
    )
    static = spacy_layer(vectors_forward, dims={"nO": 4}, params={"W": rand(4, 5)})
    static.attrs["dropout_rate"] = dropout
    tables = [api.HashEmbed(3, 20, column=i, dropout=dropout).initialize() for i in range(2)]
    hashed = api.chain(features, api.list2ragged(), api.with_array(api.concatenate(*tables)))
    mix = api.with_array(api.Maxout(4, 10, normalize=True, dropout=dropout).initialize())
    model = api.chain(api.concatenate(hashed, static), mix, api.ragged2list())
    docs = some_docs(repeats, vectors)
    assert fuses(model, docs) and fuses(model, docs, is_train=True)
    found = results(model, docs)
    with unfused():
        assert_same(found, results(model, docs), atol=1e-4)
        expected = hashed.predict([docs[0][1:]]), hashed.predict(docs[1:2])
    assert_same((hashed.predict([docs[0][1:]]), hashed.predict(docs[1:2])), expected)


@pytest.mark.parametrize("size", [1, 2, 3, 7])
@pytest.mark.parametrize("linear", [api.SparseLinear, api.SparseLinear_v2])
def test_spacys_ngrams(size, linear):
    ngrams = spacy_layer(ngrams_forward, attrs={"ngram_size": size, "attr": spacy.attrs.LOWER})
    model, docs = api.chain(ngrams, linear(3, 64).initialize()), some_docs(2)
    randomize(model)
    assert fuses(model, docs) and numpy.ptp(model.predict(docs)) > 1
    assert_same_as_layers(model, docs)
