"""The ONNX loops take spaCy's steps, on random weights, documents and preset annotations."""

import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from steps.made_up import Design, component, designs, document, favour, scramble_entities

pytest.importorskip("onnxscript")

from torchinc._spacy.export import networks, onnx_files, plans
from torchinc._spacy.export.builder import FLOAT, INT64
from torchinc._spacy.export.loader import pipeline as loader

NAMES = ["HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE", "ENT_KB_ID"]


def exported_steps(pipe, kind):
    """The loader's component, whose graph takes the original encoder's output."""
    moves = plans.moves_of(pipe, kind)
    with TemporaryDirectory() as folder:
        with onnx_files.written(path := Path(folder, loader.GRAPH)) as op:
            op.input("lengths", INT64, "documents")
            networks.add_steps(op, op.input("tensor", FLOAT, "tokens", 5), kind, pipe.model, moves)
        signature = onnx_files.signature(op.graph, defaultdict(str), {})
        description = {**signature, "labels": moves.label_names, "tokens_at_once": 50}
        files = {path.name: path.read_bytes(), loader.DESCRIPTION: json.dumps(description)}
    model = loader.NetworkModel(1, ["CPUExecutionProvider"])
    model.attrs.update(network=loader.Network(files, *model.attrs["settings"]))
    model.attrs["resize_output"] = lambda *_: None
    steps = {"parser": loader.Parser, "ner": loader.Recognizer}[kind]
    return steps(pipe.vocab, model, moves=pipe.moves)


def exported_annotations(pipe, kind, docs):
    copies = [doc.copy() for doc in docs]
    for doc in filter(len, copies):
        doc.tensor = pipe.model.layers[0].predict([doc])
    return list(exported_steps(pipe, kind).pipe(copies))


def assert_same_annotations(pipe, kind, docs):
    found = [doc.to_array(NAMES).tolist() for doc in exported_annotations(pipe, kind, docs)]
    assert found == [pipe(doc.copy()).to_array(NAMES).tolist() for doc in docs]


@settings(max_examples=60)
@given(designs, st.lists(st.integers(1, 14), min_size=1, max_size=12))
def test_presets_that_contradict_each_other(design, lengths):
    rng = default_rng(design.seed)
    docs = [document(rng, length, 0.2) for length in lengths]
    for doc in docs:
        scramble_entities(rng, doc)
        for token in list(doc)[::3]:
            token.ent_kb_id_ = "Q1"
    assert_same_annotations(component("ner", design._replace(late_labels=())), "ner", docs)


@pytest.mark.parametrize("kind", ["parser", "ner"])
@settings(max_examples=40)
@given(designs, st.lists(st.integers(0, 40), max_size=4), st.sampled_from([0, 0.1, 0.4]))
def test_random_models(kind, design, lengths, presets):
    # spaCy gives an unseen class its batch's lowest score, which in these models ties with others.
    design = design._replace(late_labels=())
    rng = default_rng(design.seed)
    docs = [document(rng, length, presets) for length in lengths]
    assert_same_annotations(component(kind, design), kind, docs)


@pytest.mark.parametrize(
    "kind, prefixes", [("parser", "R"), ("parser", "S"), ("parser", "L"), ("ner", ("B", "I"))]
)
def test_deep_stacks_and_endless_entities(kind, prefixes):
    pipe = component(kind, Design(seed=1))
    favour(pipe, prefixes)
    assert_same_annotations(
        pipe, kind, [document(default_rng(0), 300), document(default_rng(1), 1)]
    )


@pytest.mark.parametrize("kind", ["parser", "ner"])
@pytest.mark.parametrize("upper", [True, False])
def test_unseen_classes_rank_last(kind, upper):
    pipe = component(kind, Design(seed=3, upper=upper, late_labels=("late",)))
    favour(pipe, tuple(f"{letter}-late" for letter in "BULR"))
    docs = [document(default_rng(0), 30)]
    assert_same_annotations(pipe, kind, docs)
    (doc,) = exported_annotations(pipe, kind, docs)
    assert "late" not in {token.ent_type_ or token.dep_ for token in doc}


def test_a_document_that_is_parsed_again():
    first, second = (component("parser", Design(seed=seed)) for seed in (2, 2))
    assert_same_annotations(second, "parser", [first(document(default_rng(0), 30))])
