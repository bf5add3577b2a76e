"""Faults of spaCy's parser and entity recognizer that our classes don't have."""

import copy
import pickle
from unittest.mock import patch

import pytest
import spacy
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import ignore_error, raise_error

LABEL = "VESSEL_OF_THE_LINE"
LISTENER = {"@architectures": "spacy.Tok2VecListener.v1", "width": 4}


def pipeline(factory):
    nlp = spacy.blank("xx")
    pipe = nlp.add_pipe(factory, config={"model": {"tok2vec": LISTENER}})
    pipe.add_label("A")
    nlp.initialize()
    return nlp, pipe


class Subclass(spacy.pipeline.factories.EntityRecognizer):
    pass


@pytest.mark.parametrize("factory", ["ner", "parser", "beam_ner", "beam_parser"])
def test_a_failed_batch_goes_to_the_error_handler(factory):
    (nlp, pipe), failures = pipeline(factory), []
    docs = [nlp.make_doc("some words") for _ in range(4)]
    with pytest.raises((AttributeError, TypeError)):
        list(pipe.pipe([docs[0], None]))
    nlp.set_error_handler(lambda *arguments: failures.append(arguments[:3]))
    assert list(pipe.pipe([*docs[:2], None, *docs[2:]], batch_size=3)) == docs[2:]
    assert failures == [(factory, pipe, [*docs[:2], None])]
    assert pipeline(factory)[1].get_error_handler() is raise_error


def test_the_handler_serves_calls_and_workers():
    nlp, _ = pipeline("ner")
    bad = nlp.make_doc("bad")
    bad.tensor = nlp.get_pipe("ner").model.ops.alloc2f(1, 3)  # Too narrow.

    def complain(name, *_):
        raise TimeoutError(name)

    nlp.set_error_handler(complain)
    with pytest.raises(TimeoutError, match="ner"):
        nlp(bad)
    nlp.set_error_handler(ignore_error)
    with pytest.raises(ValueError, match="E005"):  # As for spaCy's tagger.
        nlp(bad)
    for processes in 1, 2:
        docs = nlp.pipe(["one", bad, "two"], batch_size=1, n_process=processes)
        assert [doc.text for doc in docs] == ["one", "two"]


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_the_handler(twin):
    nlp, recognizer = pipeline("ner")
    subclassed = Subclass(nlp.vocab, recognizer.model)
    subclassed.note = "kept"
    for pipe in recognizer, pipeline("parser")[1], subclassed:
        assert twin(pipe).get_error_handler() is raise_error
        pipe.set_error_handler(ignore_error)
        assert twin(pipe).get_error_handler() is ignore_error
        assert twin(pipe).labels == pipe.labels
    assert vars(twin(subclassed)) == {"note": "kept"}


def test_spacys_own_class_loads_a_pickle_that_has_a_handler():
    _, pipe = pipeline("ner")
    pipe.set_error_handler(ignore_error)
    data = pickle.dumps(pipe)
    with patch.object(
        spacy.pipeline.factories, "EntityRecognizer", spacy.pipeline.EntityRecognizer
    ):
        loaded = pickle.loads(data)
    assert type(loaded) is spacy.pipeline.EntityRecognizer and loaded.labels == ("A",)


def labelled(nlp):
    doc = Doc(nlp.vocab, ["The", "ferry"])
    doc.ents = [Span(doc, 1, 2, LABEL)]
    return doc


def by_update(nlp, pipe):
    doc = nlp.make_doc("The ferry")
    doc.tensor = pipe.model.ops.alloc2f(2, 4)
    pipe.update([Example(doc, labelled(nlp))])


def by_initialize(nlp, pipe):
    gold = Doc(nlp.vocab, ["The", "ferry"], heads=[1, 1], deps=[LABEL, "ROOT"])
    gold.ents = labelled(nlp).ents if pipe.name == "ner" else ()
    pipe.cfg["min_action_freq"] = 1
    pipe.initialize(lambda: [Example(nlp.make_doc("The ferry"), gold)])


ROUTES = {
    "a preset": lambda nlp, pipe: pipe(labelled(nlp)),
    "a preset in a stream": lambda nlp, pipe: list(pipe.pipe([labelled(nlp)])),
    "update": by_update,
    "add_label": lambda nlp, pipe: pipe.add_label(LABEL),
    "a word, and then add_label": lambda nlp, pipe: pipe.add_label(nlp.make_doc(LABEL).text),
    "initialize": by_initialize,
}
CASES = [(each, route) for each in ("ner", "beam_ner") for route in list(ROUTES)[:4]]
CASES += [("parser", "add_label")]
CASES += [(each, route) for each in ("ner", "parser") for route in list(ROUTES)[4:]]


@pytest.mark.parametrize("factory, route", CASES)
def test_a_label_outlives_its_zone(factory, route):
    nlp, pipe = pipeline(factory)
    with nlp.memory_zone():
        ROUTES[route](nlp, pipe)
        nlp("Ephemeral")
    assert LABEL in nlp.vocab.strings and "Ephemeral" not in nlp.vocab.strings
    assert LABEL in pipe.labels and list(nlp.vocab.strings).count(LABEL) == 1


def predicted_labels(nlp, pipe, count):
    pipe.model.attrs["unseen_classes"].clear()
    # These favour the new label's shift and right arc, or its B and L.
    pipe.model.layers[2].get_param("b")[[-5, -4, -2]] = 1, 2, 9
    docs = pipe.pipe(nlp.make_doc("a b c") for _ in range(count))
    return {token.ent_type_ or token.dep_ for doc in docs for token in doc}


@pytest.mark.parametrize("factory", ["ner", "parser", "beam_ner"])
@pytest.mark.parametrize(
    "read",
    [
        lambda nlp, pipe: pipe.labels,
        lambda nlp, pipe: nlp.meta["labels"][pipe.name],
        lambda nlp, pipe: predicted_labels(nlp, pipe, 1),
        lambda nlp, pipe: predicted_labels(nlp, pipe, 60),
    ],
    ids=["labels", "meta", "a sentence", "a batch"],
)
def test_a_zone_that_the_component_is_not_told_of(factory, read):
    nlp, pipe = pipeline(factory)
    with nlp.vocab.memory_zone():
        pipe.add_label(LABEL)
        assert LABEL in read(nlp, pipe)  # So the classes' names are cached.
    assert LABEL in read(nlp, pipe)
