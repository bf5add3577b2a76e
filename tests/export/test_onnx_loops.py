"""The ONNX loops take spaCy's steps, on random weights, documents and preset annotations."""

from types import SimpleNamespace

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from steps.made_up import Design, component, designs, document, favour

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from torchinc._spacy.export import components, standalone  # noqa: E402
from torchinc._spacy.export.builder import FLOAT, INT64, OnnxBuilder  # noqa: E402


def exported_steps(pipe, kind):
    """The standalone component, on the original's encoder."""
    op = OnnxBuilder(onnx.helper.make_graph([], "steps", [], []))
    op.input("lengths", INT64, "documents")
    moves = components.moves_of(pipe, kind)
    components.add_steps(op, op.input("encoded", FLOAT, "tokens", 5), kind, pipe.model, moves)
    opsets = [onnx.helper.make_opsetid("", components.OPSET)]
    model = onnx.helper.make_model(op.graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    class Network(SimpleNamespace):
        def __call__(self, docs, *outputs):
            names = [each.name for each in op.graph.input if each.name != "encoded"]
            inputs = {
                name: standalone._read(docs, {"source": name, "shape": [1]}) for name in names
            }
            return session.run(outputs, inputs | {"encoded": pipe.model.layers[0].predict(docs)})

    steps, ids = standalone.Steps(kind), list(map(pipe.vocab.strings.add, moves.label_names))
    steps.network = Network(entry={"kind": kind}, label_ids=numpy.array(ids, "uint64"))
    return steps


def assert_same_annotations(pipe, kind, docs):
    steps, names = exported_steps(pipe, kind), ["HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE"]
    found = [doc.to_array(names).tolist() for doc in steps.pipe([doc.copy() for doc in docs])]
    assert found == [pipe(doc.copy()).to_array(names).tolist() for doc in docs]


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
    (doc,) = exported_steps(pipe, kind).pipe(docs)
    assert "late" not in {token.ent_type_ or token.dep_ for token in doc}


def test_a_document_that_is_parsed_again():
    first, second = (component("parser", Design(seed=seed)) for seed in (2, 2))
    assert_same_annotations(second, "parser", [first(document(default_rng(0), 30))])
