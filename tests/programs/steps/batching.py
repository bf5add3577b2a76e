"""`pipe` keeps a batch whole only where spaCy's cuts couldn't show in the annotations."""

import numpy
import pytest
import spacy
import torch
from made_up import spacys
from numpy.random import default_rng
from spacy.ml.models import parser, tok2vec
from spacy.pipeline import factories
from thinc import api as T

from torchinc._spacy.parser import batching
from torchinc.profiling import profile

NLP = spacy.blank("en")
TEXTS = [" ".join(default_rng(i).choice(list("abcdefg"), 1 + i * 7 % 5)) for i in range(40)]
WHOLE, CUT = [32, 8], [8] * 5


def window(size=1):
    return T.chain(T.expand_window(size), T.Maxout(8, 8 * (2 * size + 1), nP=2))


def windows(depth):
    return T.chain(*(T.residual(window()) for _ in range(depth)), T.noop())


def encoder(encode):
    return tok2vec.build_Tok2Vec_model(tok2vec.MultiHashEmbed(8, ["ORTH"], [50], False), encode)


def recognizer(model):
    if not model.has_dim("nO"):
        model._dims["nO"] = 8
    pipe = factories.EntityRecognizer(
        NLP.vocab, parser.build_tb_parser_model(model, "ner", False, 8, 2, True)
    )
    pipe.add_label("A")
    pipe.add_label("B")
    pipe.initialize(lambda: [spacy.training.Example(NLP("a b"), NLP("a b"))])
    rng = default_rng(0)
    for node in pipe.model.walk():
        for name in {"W", "E"}.intersection(node.param_names):
            node.set_param(name, rng.normal(size=node.get_param(name).shape).astype("f"))
    return pipe


@pytest.fixture
def cuts(monkeypatch):
    """A function that gives the sizes of a component's batches, and checks its annotations."""
    sizes, predict = [], factories.EntityRecognizer.predict

    def counting(self, docs):
        sizes.append(len(docs))
        return predict(self, docs)

    def tags(pipe_method, pipe):
        docs = pipe_method(pipe, map(NLP.make_doc, TEXTS), batch_size=32)
        return [[(token.ent_iob_, token.ent_type_) for token in doc] for doc in docs]

    def find(pipe):
        expected = tags(spacys(pipe).pipe, pipe)
        sizes.clear()
        assert tags(type(pipe).pipe, pipe) == expected
        return list(sizes)

    monkeypatch.setattr(factories.EntityRecognizer, "predict", counting)
    return find


def on_ragged(layer):
    return T.chain(T.list2ragged(), layer, T.ragged2list())


def side_by_side():
    return T.chain(T.concatenate(window(2), windows(2)), T.Linear(8, 16))


def first_of_each_word():
    embed = T.uniqued(T.HashEmbed(8, 50, column=1), column=0)
    return T.chain(tok2vec.FeatureExtractor(["LENGTH", "ORTH"]), T.with_array(embed))


APART = {
    "spaCy's default": lambda: encoder(tok2vec.MaxoutWindowEncoder(8, 1, 2, 2)),
    "just enough padding": lambda: encoder(T.with_array(windows(3), pad=3)),
    "with_array2d": lambda: encoder(T.with_array2d(window(2), pad=2)),
    "windows side by side": lambda: encoder(T.with_array(side_by_side(), pad=2)),
    "padded twice": lambda: encoder(T.chain(*(T.with_array(window(), pad=1) for _ in range(2)))),
    "a window that knows the lengths": lambda: encoder(
        on_ragged(T.chain(T.expand_window(1), T.with_array(T.Linear(8, 24))))
    ),
    "an LSTM": lambda: encoder(T.with_padded(T.LSTM(8, 8, bi=True))),
    "characters": lambda: tok2vec.CharacterEmbed(8, 50, 2, 2, False),
    "a listener": lambda: tok2vec.tok2vec_listener_v1(8),
    "a range": lambda: T.with_nvtx_range(encoder(T.with_array(window(), pad=1))),
}
MIXED = {
    "no padding": lambda: encoder(tok2vec.MishWindowEncoder(8, 1, 2)),
    "too deep": lambda: encoder(T.with_array(windows(3), pad=2)),
    "too wide": lambda: encoder(T.with_array(window(2), pad=1)),
    "with_array2d": lambda: encoder(T.with_array2d(window())),
    "a Ragged, which is never padded": lambda: encoder(on_ragged(T.with_array(window(), pad=4))),
    "a pad on what is already one array": lambda: encoder(
        T.with_array(T.with_array(window(), pad=4))
    ),
    "one branch of two": lambda: encoder(T.with_array(side_by_side(), pad=1)),
    "after a listener": lambda: T.chain(tok2vec.tok2vec_listener_v1(8), T.with_array(window())),
    "uniqued": first_of_each_word,
    "a layer of the user's": lambda: encoder(T.Model("own", lambda _, X, is_train: (X, None))),
    "a wrapped module": lambda: encoder(T.with_array(T.PyTorchWrapper(torch.nn.Linear(8, 8)))),
}


@pytest.mark.parametrize("name", APART)
def test_whole_batches(name, cuts):
    assert cuts(recognizer(APART[name]())) == WHOLE


@pytest.mark.parametrize("name", MIXED)
def test_spacys_batches(name, cuts):
    assert cuts(recognizer(MIXED[name]())) == CUT


def test_the_answer_is_kept_until_an_edit(cuts, monkeypatch):
    padded, analyses, analyse = T.with_array(windows(2), pad=2), [], batching._keeps_documents_apart
    monkeypatch.setattr(batching, analyse.__name__, lambda g: analyses.append(g) or analyse(g))
    pipe = recognizer(encoder(padded))
    assert cuts(pipe) == cuts(pipe) == WHOLE and len(analyses) == 1
    padded.attrs["pad"] = 1
    assert cuts(pipe) == cuts(pipe) == CUT and len(analyses) == 2
    layer = padded.layers[0].layers.pop(0)
    assert cuts(pipe) == WHOLE
    stream = pipe.pipe(map(NLP.make_doc, TEXTS), batch_size=32)
    next(stream)
    padded.layers[0].layers.append(layer)
    list(stream)
    assert len(analyses) == 4 and cuts(pipe) == CUT


def test_ops_that_may_compute_something_else(cuts):
    class Wrapping(T.NumpyOps):
        def seq2col(self, X, size):
            return numpy.hstack([numpy.roll(X, 5, 0), X, X])

    layer = window()
    pipe = recognizer(encoder(T.with_array(layer, pad=1)))
    assert cuts(pipe) == WHOLE
    layer.layers[0].ops = Wrapping()
    assert cuts(pipe) == CUT


def test_unseen_classes_whose_ties_depend_on_the_batch(cuts):
    pipe = recognizer(APART["spaCy's default"]())
    pipe.model.attrs["unseen_classes"].add(0)
    assert cuts(pipe) == CUT


def test_a_profile_leaves_batches_whole(cuts):
    pipe = recognizer(APART["spaCy's default"]())
    with profile(pipe.model):
        assert cuts(pipe) == WHOLE
