"""On an unknown release, our steps run only if they agree with spaCy's on the probe."""

import random
import threading
import warnings
from unittest.mock import patch

import numpy
import pytest
import spacy
import torch
from made_up import assert_same_as_spacy, component, documents, example
from numpy.random import default_rng
from thinc.api import Model, get_current_ops, use_ops

from torchinc._cli.info import _parser_steps
from torchinc._spacy.parser import (
    compiled_loop,
    components,
    entities,
    moves,
    probe,
    samples,
    stacks,
    training,
)
from torchinc._spacy.parser.moves import Arc
from torchinc.profiling import profile


def new_probe(*kinds):
    classes = {"parser": components.DependencyParser, "ner": components.EntityRecognizer}
    return probe.Probe({kind: classes[kind] for kind in kinds or classes})


@pytest.fixture(autouse=True)
def next_release(monkeypatch):
    monkeypatch.setattr(spacy, "__version__", "3.8.99")
    monkeypatch.setattr(components, "_PROBE", new_probe())


def test_it_runs_once_when_first_needed(scored, backward_passes):
    with patch.object(probe, "_compare", wraps=probe._compare) as compare:
        with patch.object(spacy, "__version__", "3.8.21"):
            component("ner").predict(documents(1, 3))
        pipes = component("parser"), component("ner")
        assert not compare.called
        assert _parser_steps() == "torchinc's steps"
        for pipe in pipes:
            scored.clear(), backward_passes.clear()
            assert_same_as_spacy(pipe, documents(80, 10))
            pipe.update([example(default_rng(0), 9)])
            assert scored and backward_passes
    assert compare.call_count == len(pipes)


def test_it_leaves_no_trace():
    def state():
        generators = random.getstate(), numpy.random.get_state(), torch.get_rng_state().tolist()
        ops = get_current_ops(), dict(vars(spacy.ml.parser_model.NUMPY_OPS))
        return generators, ops, Model.global_id, list(warnings.filters)

    with warnings.catch_warnings(), use_ops("torch", device="cpu"), torch.autocast("cpu"):
        warnings.simplefilter("error")
        before = state()
        assert components.why_release_differs() is None
        numpy.testing.assert_equal(state(), before)
    assert Model("next", None).id == before[2] + 1


def ignoring(rule, flag):
    """The rule, as if that flag were never set."""
    return lambda **flags: rule(**flags | {flag: numpy.zeros_like(flags[flag])})


# Without `front_was_unshifted`, a parse would never end.
ARC_FLAGS = "has_second has_next front_starts front_cannot_start front_follows_top next_may_start"


def with_arc_rule(rule):
    with patch.object(stacks, "allowed_arcs", rule):
        return patch.object(stacks, "_ALLOWED", stacks._by_situation()[0])


@pytest.mark.parametrize("flag", ARC_FLAGS.split())
def test_a_changed_rule_of_the_parser(flag):
    with with_arc_rule(ignoring(moves.allowed_arcs, flag)):
        assert "parser took other moves" in new_probe("parser").why_not_trusted()


@pytest.mark.parametrize("flag", ["iob", "next_iob", "is_space", "next_starts"])
def test_a_changed_rule_of_the_recognizer(flag):
    with patch.object(entities, "allowed_entities", ignoring(moves.allowed_entities, flag)):
        closed, opened = entities._allowed_by_situation()
    with patch.multiple(entities, _WHEN_CLOSED=closed, _WHEN_OPEN=opened):
        assert "entity recognizer took other moves" in new_probe("ner").why_not_trusted()


def without_subtok(system, labels):
    return system.get_actions(left_labels=labels[:1], right_labels=labels[:1])


@pytest.mark.parametrize(
    "change, reason",
    [
        (patch.object(training, "_DROPOUT", 0.2), "had other gradients"),
        (patch.object(training, "_backprop_lower_layer", None), "raised TypeError"),
        (patch.object(compiled_loop, "precompute_hiddens", None), "raised TypeError"),
        (patch.object(probe, "_DOCUMENTS", 2), "not one that torchinc's steps take"),
        (patch.object(samples, "_actions", without_subtok), "moves LEFT_SUBTOK, RIGHT_SUBTOK"),
    ],
    ids=["dropout", "an error", "spaCy's loop", "our steps don't run", "a move isn't reached"],
)
def test_other_reasons_to_fail(change, reason):
    with change:
        assert reason in new_probe("parser").why_not_trusted()


def test_after_a_disagreement_spacys_steps_run_and_the_tools_say_why(scored, backward_passes):
    def subtok_anywhere(**flags):
        allowed = moves.allowed_arcs(**flags)
        return allowed | {Arc.LEFT_SUBTOK: allowed[Arc.LEFT]}

    reason = "on a probe, spaCy 3.8.99's parser took other moves"
    with with_arc_rule(subtok_anywhere):
        assert _parser_steps() == f"spaCy's steps, as {reason}"
    scored.clear(), backward_passes.clear()
    for pipe in component("parser"), component("ner"):
        assert len(list(pipe.pipe(documents(80, 10, 0.2)))) == 80
        assert pipe.update([example(default_rng(0), 9)])[pipe.name] > 0
    assert not scored and not backward_passes
    nlp = spacy.blank("en")
    nlp.add_pipe("ner").add_label("A")
    nlp.initialize()
    with profile(nlp) as report:
        nlp("Some words")
    assert f"Steps of ner: spaCy's, as {reason}." in str(report)


def test_other_threads_do_not_wait_and_an_interrupt_is_no_verdict():
    reasons = []

    def interrupted(*_):
        thread = threading.Thread(target=lambda: reasons.append(components.why_release_differs()))
        thread.start()
        thread.join()
        raise KeyboardInterrupt

    with patch.object(probe, "_compare", interrupted), pytest.raises(KeyboardInterrupt):
        components.why_release_differs()
    assert "still comparing" in reasons[0]
    assert components.why_release_differs() is None
