"""Which components get our steps, and that they are spaCy's in every other way."""

import pickle
from collections import Counter
from unittest.mock import patch

import pytest
import spacy
import torch
from made_up import Design, assert_same_as_spacy, component, documents, example, spacys
from numpy.random import default_rng
from spacy.ml import tb_framework
from spacy.ml.parser_model import ParserStepModel
from spacy.pipeline import DependencyParser, EntityRecognizer, factories
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from thinc.api import Model, NumpyOps, with_debug, with_nvtx_range

from torchinc._spacy import patches
from torchinc.profiling import profile


class Subclass(factories.EntityRecognizer):
    pass


class OwnMoves(BiluoPushDown):
    pass


class OwnOps(NumpyOps):
    pass


def edited(edit):
    pipe = component("ner")
    edit(pipe.model)
    return pipe


def quietly_wrapped(node):
    with_debug(node, on_forward=lambda *_: None, on_backprop=lambda *_: None)


UNKNOWN = {
    "subclass": lambda: component("ner", cls=Subclass),
    "beam": lambda: component("ner", beam_width=2),
    "transition system of its own": lambda: component("ner", moves=OwnMoves(spacy.Vocab().strings)),
    "not spaCy's transition model": lambda: edited(quietly_wrapped),
    "replaced or wrapped": lambda: edited(lambda model: quietly_wrapped(model.layers[1])),
    "OwnOps": lambda: edited(lambda model: setattr(model.layers[2], "ops", OwnOps())),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_what_is_unknown_keeps_spacys_steps(reason, scored, backward_passes):
    pipe = UNKNOWN[reason]()
    assert reason in pipe._reason_to_use_spacy_steps()
    assert all(doc.has_annotation("ENT_IOB") for doc in pipe.pipe(documents(3, 9)))
    assert pipe.update([example(default_rng(0), 9)])["ner"] > 0
    assert not scored and not backward_passes


class CountingProxy(Counter):
    """Like spacy-ray's, it keeps a node's parameters, and counts the gradients that it is given."""

    def __init__(self, node):
        self.params = {name: node.get_param(name) for name in node.param_names}
        node._params.proxy = self

    def get_param(self, model_id, name):
        return self.params[name]

    def inc_grad(self, model_id, name, value):
        self[name] += 1


@pytest.mark.parametrize("kind", ["parser", "ner"])
@pytest.mark.parametrize("place", ["encoder", "lower", "upper"])
def test_a_proxy_gets_as_many_gradients_as_from_spacy(kind, place, scored, backward_passes):
    counts = []
    for ours in True, False:
        pipe = component(kind)
        encoder, lower, upper = pipe.model.layers
        proxy = CountingProxy(
            {"encoder": encoder.layers[-1], "lower": lower, "upper": upper}[place]
        )
        spacy.util.fix_random_seed(0)
        (type(pipe) if ours else spacys(pipe)).update(pipe, [example(default_rng(0), 9)])
        counts.append(dict(proxy))
    assert counts[0] == counts[1] and counts[0]["W"] and not backward_passes
    assert_same_as_spacy(pipe, documents(80, 10))
    assert scored  # Predictions have no gradients to count.


def test_the_switch_reaches_components_that_exist(monkeypatch, scored):
    pipe = component("ner")
    monkeypatch.setenv("TORCHINC_PARSER", "0")
    pipe(documents(1, 9)[0])
    assert not scored


def test_ranges_change_nothing(scored):
    pipe = edited(lambda model: [with_nvtx_range(node) for node in model.walk()])
    assert_same_as_spacy(pipe, documents(3, 9))
    assert scored


@pytest.mark.parametrize("name, cls", [("parser", DependencyParser), ("ner", EntityRecognizer)])
def test_factories_build_subclasses_that_pickle_under_spacys_names(name, cls):
    pipe = spacy.blank("en").add_pipe(name)
    assert isinstance(pipe, cls) and type(pipe) is not cls and not hasattr(pipe, "__dict__")
    assert type(pipe).__name__ == cls.__name__
    data = pickle.dumps(pipe)
    assert b"torchinc._spacy" not in data and type(pickle.loads(data)) is type(pipe)


@pytest.mark.parametrize("name", ["parser", "ner"])
def test_saved_bytes_after_use(name):
    """Predicting resets the dropout rates, which are saved."""
    saved = []
    for ours in True, False:
        pipe = component(name)
        pipe.model.layers[1].attrs["dropout_rate"] = 0.3
        (type(pipe) if ours else spacys(pipe)).greedy_parse(pipe, documents(80, 10, 0.3))
        saved.append(pipe.to_bytes(exclude=["vocab"]))
    assert saved[0] == saved[1]


def test_the_step_model_is_spacys_class():
    assert tb_framework.ParserStepModel is ParserStepModel
    assert pickle.loads(pickle.dumps(tb_framework.ParserStepModel)) is ParserStepModel
    assert isinstance(component("ner").model.predict(documents(1, 3)), tb_framework.ParserStepModel)


def test_a_subclass_of_the_step_model_is_used(monkeypatch, scored, backward_passes):
    pipe, calls = component("ner"), []

    class Counting(tb_framework.ParserStepModel):
        def __init__(self, *args, **options):
            calls.append(options["train"])
            super().__init__(*args, **options)

    monkeypatch.setattr(tb_framework, "ParserStepModel", Counting)
    pipe.predict(documents(1, 9))
    pipe.update([example(default_rng(0), 9)])
    assert calls == [False, True] and not scored and not backward_passes


def test_the_model_gives_spacys_step_model_even_during_an_update(backward_passes):
    pipe, found = component("ner"), []

    def predict(*_):
        found.append(type(pipe.model.predict(documents(1, 3))))

    with_debug(pipe.model.layers[0], on_forward=lambda *_: None, on_backprop=predict)
    pipe.update([example(default_rng(0), 9)])
    assert found == [ParserStepModel] and backward_passes


@pytest.mark.parametrize("upper", [True, False])
def test_a_label_that_an_update_adds_reaches_the_component(upper, backward_passes):
    pipe = component("ner", Design(upper=upper))
    model, labelled = pipe.model, example(default_rng(0), 9)
    labelled.reference.ents = [spacy.tokens.Span(labelled.reference, 0, 2, "late")]
    pipe.update([labelled])
    assert "late" in pipe.labels and pipe.model is model and backward_passes
    assert model.get_ref("upper" if upper else "lower").get_dim("nO") == pipe.moves.n_moves
    assert pipe._reason_to_use_spacy_steps() is None


def test_the_transition_model_keeps_its_range_and_its_row(scored, backward_passes):
    pipe = edited(lambda model: with_nvtx_range(model, "steps"))
    with profile(pipe.model) as report, torch.profiler.profile() as trace:
        pipe.predict(documents(1, 9))
        pipe.update([example(default_rng(0), 9)])
    names = Counter(event.name for event in trace.events())
    assert (names["steps forward"], names["steps backprop"]) == (2, 1)
    assert "parser_model" in str(report) and scored and backward_passes


def test_an_encoder_that_leaves_out_tokens():
    pipe = component("ner")
    pipe.model.layers[0] = Model("short", lambda m, docs, is_train: (m.ops.alloc2f(2, 5), None))
    with pytest.raises(ValueError, match="2 vectors for 9 tokens"):
        pipe.predict(documents(1, 9))


def test_the_profile_says_whose_steps_are_in_use():
    nlp = spacy.blank("en")
    nlp.add_pipe("ner").add_label("A")
    nlp.add_pipe("beam_ner").add_label("A")
    nlp.initialize()
    with profile(nlp) as report:
        nlp("Some words")
    assert "Steps of ner: torchinc's." in str(report)
    assert "Steps of beam_ner: spaCy's, as it uses a beam." in str(report)


@pytest.mark.parametrize(
    "change, reason",
    [
        (patch.object(spacy, "__version__", "3.9.0"), "spaCy 3.9.0"),
        (patch.object(spacy, "__version__", "3.9.0.dev1"), "spaCy 3.9.0.dev1"),
        (patch.object(spacy, "__version__", "3.8.6"), "spaCy 3.8.6"),
        (patch.dict(patches._PARSER_METHODS, gone=["self"]), "no attribute 'gone'"),
        (patch.object(factories, "EntityRecognizer", Subclass), "replaced spaCy's EntityRec"),
        (patch.object(tb_framework, "ParserStepModel", None), "replaced spaCy's ParserStep"),
        (patch.dict(patches._PARSER_METHODS, pipe=["self"]), "Parser.pipe"),
    ],
)
def test_what_is_checked_before_patching(change, reason):
    assert patches.reason_not_to_patch_parser() is None
    with change:
        assert reason in patches.reason_not_to_patch_parser()
