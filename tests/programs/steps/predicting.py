"""Greedy prediction gives exactly what spaCy's own steps give."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import (
    Design,
    annotated,
    assert_same_as_spacy,
    component,
    designs,
    document,
    documents,
    favour,
    scramble_entities,
    spacys,
)
from numpy.random import default_rng
from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import Linear, Model, chain, list2array
from thinc.backends import ParamServer

from torchinc._graph import batches
from torchinc._spacy.parser import arcs, compiled_loop, entities, moves, step_models
from torchinc._spacy.parser.moves import Arc, Entity
from torchinc.kernels import tuning

lengths = st.lists(st.integers(0, 60), min_size=1, max_size=6).filter(any)
presets = st.sampled_from([0, 0.1, 0.5, 1])


def test_entities(monkeypatch, scored):
    taken, choose = Counter(), entities._EntitySearch._choose

    def noting(*args):
        best, kinds = choose(*args)
        taken.update(kinds.tolist())
        return best, kinds

    monkeypatch.setattr(entities._EntitySearch, "_choose", noting)
    monkeypatch.setattr(tuning, "CANDIDATES_AT_ONCE", 16)
    monkeypatch.setattr(tuning, "STATES_AT_ONCE_ON_HOST", 100)

    @settings(max_examples=200)
    @given(designs, lengths, presets, st.booleans(), st.sampled_from([(), "B", ("B", "I"), "O"]))
    def compare(design, lengths, presets, scrambled, favoured):
        pipe, rng = component("ner", design), default_rng(design.seed)
        favour(pipe, favoured, rng.choice([30, 10_000]))
        docs = [document(rng, length, presets) for length in lengths]
        for doc in filter(len, docs) if scrambled else ():
            scramble_entities(rng, doc)
        scored.clear()
        assert_same_as_spacy(pipe, docs)
        assert scored[0] == sum(lengths)

    compare()
    assert min(taken[kind] for kind in Entity) > 20


def test_parses(monkeypatch):
    taken, parse, parse_from = Counter(), arcs.parse, arcs._Sentences.parse_from

    def noting(tokens, table, scorer):
        before = taken["rounds"]
        histories = parse(tokens, table, scorer)
        taken["further rounds"] += taken["rounds"] - before - 1
        for classes in histories:
            taken.update(["left to spaCy"] if classes is None else table.kinds[classes].tolist())
        return histories

    def noting_round(*args):
        taken["rounds"] += 1
        parse_from(*args)

    monkeypatch.setattr(arcs, "parse", noting)
    monkeypatch.setattr(arcs._Sentences, "parse_from", noting_round)
    monkeypatch.setattr(tuning, "STATES_TO_BREAK_EVEN", 0)
    favourites = st.sampled_from([(), "S", "D", "B", ("D", "B"), ("S", "D"), "L", ("S", "L-sub")])

    @settings(max_examples=200)
    @given(designs, lengths, presets, favourites, st.integers(1, 20), st.sampled_from([99, 2, 8]))
    def compare(design, lengths, presets, favoured, spacing, overrun):
        pipe, rng = component("parser", design), default_rng(design.seed)
        favour(pipe, favoured, rng.choice([30, 10_000]))
        before = taken["rounds"]
        with patch.multiple(tuning, TOKENS_PER_GUESS=spacing, OVERRUN_TOKENS=overrun):
            assert_same_as_spacy(pipe, [document(rng, length, presets) for length in lengths])
        assert taken["rounds"] > before

    compare()
    assert min(taken[each] for each in (*Arc, "further rounds", "left to spaCy")) > 10, taken


@pytest.mark.parametrize("kind", ["parser", "ner"])
@pytest.mark.parametrize("design", [Design(), Design(upper=False, pieces=3)], ids=str)
def test_a_batch_too_large_to_multiply_ahead(kind, design, scored, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_TOKENS_TO_MULTIPLY_AHEAD", 799)
    assert_same_as_spacy(component(kind, design), documents(80, 10, 0.2))
    assert scored


SIZES = [("parser", 80), ("ner", 80), ("ner", 1)]


@pytest.mark.parametrize("kind, count", SIZES)
@pytest.mark.parametrize("value", [numpy.nan, -numpy.inf])
def test_scores_that_are_not_finite(kind, count, value, scored):
    pipe = component(kind)
    pipe.model.layers[2].get_param("b")[:] = value
    assert_same_as_spacy(pipe, documents(count, 10, 0.2))
    assert scored


@pytest.mark.parametrize("kind, count", SIZES)
@pytest.mark.parametrize("design", [Design(), Design(upper=False, pieces=3)], ids=str)
def test_single_weights_that_are_not_finite(kind, count, design):
    """spaCy's maxima pass over a NaN unless it comes first."""
    rng, docs = default_rng(0), documents(min(count, 45), 10, 0.1)
    for value in numpy.nan, numpy.inf, -numpy.inf:
        pipe = component(kind, design)
        layers = [node for node in pipe.model.walk() if node.param_names]
        arrays = [node.get_param(name) for node in layers for name in node.param_names]
        for array in *arrays, pipe.tok2vec.layers[0].attrs["vectors"]:
            place = rng.integers(array.size)
            finite, array.flat[place] = array.flat[place], value
            assert_same_as_spacy(pipe, docs)
            array.flat[place] = finite


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_an_unseen_class_ranks_below_minus_infinity(kind, scored):
    pipe = component(kind)
    pipe.model.layers[2].get_param("b")[:] = -numpy.inf
    pipe.add_label("NEW")
    assert_same_as_spacy(pipe, documents(80, 10))
    assert scored


@pytest.mark.parametrize("kind", ["parser", "ner"])
@pytest.mark.parametrize("owner", [Model, ParamServer])
def test_a_patched_getter_gives_the_weights(kind, owner, monkeypatch):
    pipe, docs, get_param = component(kind), documents(2, 20), owner.get_param
    assert_same_as_spacy(pipe, docs)
    monkeypatch.setattr(owner, "get_param", lambda *args: negated[id(get_param(*args))])
    arrays = [W for node in pipe.model.walk() for W in node._params._params.values()]
    negated = {id(W): -W for W in arrays}
    assert_same_as_spacy(pipe, docs)


def _with_traced_encoder(kind):
    """Gives a component whose encoder is one graph, and a sentence with vectors for it."""
    pipe, (doc,) = component(kind), documents(1, 30)
    layers = pipe.model.layers[0].layers
    layers[0] = Tok2VecListener("*", width := layers[2].get_dim("nI"))
    doc.tensor = default_rng(0).integers(-2, 3, (30, width)).astype("f")
    return pipe, doc


def _negate(layer):
    inner = layer._func
    layer._func = lambda model, X, is_train: (-inner(model, X, is_train)[0], None)


EDITS = {
    "pad in place": lambda encoder, lower, _: lower.get_param("pad").__imul__(-9),
    "pad replaced": lambda encoder, lower, _: lower.set_param("pad", -9 * lower.get_param("pad")),
    "b in place": lambda encoder, lower, _: lower.get_param("b").__imul__(-99),
    "b replaced": lambda encoder, lower, _: lower.set_param("b", -99 * lower.get_param("b")),
    "W in place": lambda encoder, lower, _: lower.get_param("W").__imul__(-1),
    "upper": lambda encoder, _, upper: upper.set_param("W", -upper.get_param("W")),
    "encoder's W": lambda encoder, *_: encoder.layers[2].get_param("W").__imul__(-1),
    "encoder's forward": lambda encoder, *_: _negate(encoder),
    "a layer appended": lambda encoder, *_: encoder.layers.append(
        Model("negate", lambda model, X, is_train: (-X, None))
    ),
}


@pytest.mark.parametrize("kind", ["parser", "ner"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_between_two_sentences_is_noticed(kind, edit):
    pipe, doc = _with_traced_encoder(kind)
    with patch.object(batches, "pack", side_effect=AssertionError("It made an array.")):
        before = annotated(pipe, type(pipe).greedy_parse, [doc])
    assert_same_as_spacy(pipe, [doc])
    EDITS[edit](*pipe.model.layers)
    assert annotated(pipe, type(pipe).greedy_parse, [doc]) != before
    assert_same_as_spacy(pipe, [doc])


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_vectors_that_the_encoders_graph_declines(kind):
    pipe, doc = _with_traced_encoder(kind)
    doc.tensor = doc.tensor.astype("float64")
    ours = annotated(pipe, type(pipe).greedy_parse, [doc])
    doc.tensor = doc.tensor.astype("float32")
    assert ours == annotated(pipe, spacys(pipe).greedy_parse, [doc])


def test_threads_parse_sentences_with_one_component():
    def parse(doc):
        return annotated(pipe, type(pipe).greedy_parse, [doc])

    pipe, rng = component("parser"), default_rng(0)
    docs = [document(rng, length) for length in rng.integers(1, 70, 120)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parse, docs)) == list(map(parse, docs))


def test_only_one_is_a_preset_sentence_start():
    pipe, (doc,) = component("ner"), documents(1, 20, words=["a", "b"])
    favour(pipe, ("B", "I"))
    doc.from_array(["SENT_START"], numpy.array([1, *[2] * 19], "uint64"))
    assert [len(entity) for entity in pipe(doc).ents] == [20]


def test_a_patched_listener_is_called():
    model, docs = chain(Tok2VecListener("*", 4), list2array(), Linear(2, 4)), documents(2, 3)
    model.layers[2].initialize()
    model.predict(docs)
    with patch.object(
        Tok2VecListener, "__call__", autospec=True, side_effect=Model.__call__
    ) as spy:
        model.predict(docs)
    assert spy.call_count == 1


@pytest.mark.parametrize("kind, count", SIZES)
def test_autocast_changes_nothing(kind, count, scored):
    with torch.autocast("cpu"):
        assert_same_as_spacy(component(kind, Design(largest_weight=9)), documents(count, 10))
    assert scored


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_unseen_classes_among_seen_ones_are_left_to_spacy(kind, scored):
    pipe = component(kind, Design(largest_weight=0))
    pipe.model.attrs["unseen_classes"].add(0)
    assert_same_as_spacy(pipe, documents(80, 10))
    assert not scored


def test_a_parser_that_may_have_no_move_is_left_to_spacy(scored):
    pipe = component("parser")
    names = {f"unused{number}": 1 for number in range(pipe.moves.n_moves - 1)}
    assert_same_as_spacy(pipe, documents(80, 10, 0.5))
    assert scored  # The new classes are as many as these, and mustn't be taken for them.
    scored.clear()
    pipe.moves.initialize_actions({int(Arc.SHIFT): {"": 1}, int(Arc.REDUCE): names})
    assert_same_as_spacy(pipe, documents(80, 10, 0.5))
    assert not scored


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_no_tokens(kind):
    pipe, docs = component(kind), documents(2, 0)
    assert [state.is_final() for state in pipe.predict(docs)] == [True, True]
    assert pipe.predict([]) == list(pipe.pipe([])) == []
    assert len(pipe(docs[0])) == 0


@settings(max_examples=60)
@given(designs, lengths, presets)
def test_few_documents_go_straight_to_spacys_loop(design, lengths, presets):
    pipe, rng = component("parser", design), default_rng(design.seed)
    with patch.object(compiled_loop, "parse", wraps=compiled_loop.parse) as loop:
        assert_same_as_spacy(pipe, [document(rng, length, presets) for length in lengths])
    assert len(loop.call_args.args[1]) == len(lengths)


@pytest.mark.parametrize("length", [500, 5000])
def test_work_is_linear_when_entities_never_close(length, scored):
    pipe, docs = component("ner"), documents(1, length, words=["a", "b"])
    favour(pipe, ("B", "I"))
    assert_same_as_spacy(pipe, docs)
    assert [len(entity) for entity in pipe(docs[0].copy()).ents] == [length]
    assert sum(scored) / 2 < 21 * length and len(scored) / 2 < 14


@pytest.mark.parametrize("length", [6000, 30_000])
def test_work_is_linear_when_sentences_never_end(length, scored):
    pipe, docs = component("parser"), documents(1, length)
    favour(pipe, "R-two")
    assert_same_as_spacy(pipe, docs)
    assert length < sum(scored) < 5 * length and len(scored) < 300 + length / 30


@pytest.mark.parametrize("length", [6000, 60_000])
def test_a_document_that_is_one_sentence_is_soon_left_to_spacy(length, scored):
    """The last guess does come to an end, the document's, but that is no reason to go on."""
    pipe, docs = component("parser"), documents(1, length)
    favour(pipe, ("S", "R-two"))
    favour(pipe, "R-two")
    assert_same_as_spacy(pipe, docs)
    assert len(scored) == 96


@pytest.mark.parametrize("device", ["sim", "sim-mps"])
@pytest.mark.parametrize("kind, crossings", [("parser", (1, 0)), ("ner", (2, 3))])
def test_crossings_do_not_grow(kind, crossings, device, scored, monkeypatch):
    from torchinc.testing import count_activity

    pipe, encode, counts = component(kind, device=device), step_models.encode, []

    def leaving_out_the_encoder(*args):
        with count_activity() as activity:
            network = encode(*args)
        counts.append(activity)
        return network

    monkeypatch.setattr(step_models, "encode", leaving_out_the_encoder)
    favour(pipe, ("B-P", "I", "R-two"))  # Long entities, and a sentence that is left to spaCy.
    for docs in documents(60, 5), documents(90, 70) + documents(1, 400):
        with count_activity() as whole:
            pipe.predict(docs)
        encoder = counts.pop()
        assert (whole.to_host - encoder.to_host, whole.to_device - encoder.to_device) == crossings
        assert_same_as_spacy(pipe, docs)


def test_the_rules_take_tensors():
    flags = default_rng(0).random((9, 200)) < 0.5
    iobs = default_rng(1).integers(4, size=(2, 200))

    def all_rules(flags, iobs):
        names = moves.allowed_arcs.__code__.co_varnames
        yield from moves.allowed_arcs(**dict(zip(names, flags))).values()
        names = moves.allowed_entities.__code__.co_varnames
        for allowed in moves.allowed_entities(**dict(zip(names, [*iobs, *flags[:4]]))):
            yield from allowed.values()

    on_tensors = all_rules(torch.from_numpy(flags), torch.from_numpy(iobs))
    assert [each.tolist() for each in on_tensors] == [e.tolist() for e in all_rules(flags, iobs)]
