"""Random components and documents.

All weights and vectors are small whole numbers. So sums are exact in any order, ties are common,
and results have to be the same as spaCy's with no tolerance.
"""

from typing import NamedTuple

import numpy
import spacy
from hypothesis import strategies as st
from numpy.random import default_rng
from spacy.pipeline import factories
from spacy.tokens import Doc, Span
from spacy.training import Example
from thinc.api import Model, to_numpy, use_ops

from torchinc._spacy.parser.samples import set_weights

VOCAB = spacy.blank("en").vocab
WORDS = ["a", "b", "c", "d", "E", "F", "G", ".", ",", " ", "\n"]
ENTITY_LABELS = ["PERSON", "x-y", "Z"]  # The first is one of spaCy's symbols, and has no hash.
ARC_LABELS = ["one", "two-fold", "one||two-fold", "subtok"]
_WIDTH = 4


class Design(NamedTuple):
    seed: int = 0
    upper: bool = True
    pieces: int = 2
    extra_tokens: bool = False
    largest_weight: int = 2
    late_labels: tuple = ()


designs = st.builds(
    Design,
    seed=st.integers(0, 2**32 - 1),
    upper=st.booleans(),
    pieces=st.integers(1, 3),
    extra_tokens=st.booleans(),
    largest_weight=st.sampled_from([3, 2, 1, 3, 2, 0]),
    late_labels=st.sampled_from([(), ("late",), ("late", "later")]),
)


def _encode(model, docs, is_train):
    def backprop(dYs):
        model.attrs["gradient"] = numpy.concatenate([to_numpy(dY) for dY in dYs])
        return []

    vectors = model.attrs["vectors"]
    rows = ([WORDS.index(token.text) * 3 + token.i % 3 for token in doc] for doc in docs)
    return [model.ops.asarray(vectors[each]) for each in rows], backprop


def component(kind, design=None, device=None, cls=None, **options):
    """kind: "parser" or "ner"."""
    design = design or Design()
    rng = default_rng(design.seed)

    def whole_numbers(shape):
        return rng.integers(-design.largest_weight, design.largest_weight + 1, shape).astype("f")

    with use_ops("torch", device=device) if device else use_ops("numpy"):
        vectors = whole_numbers((3 * len(WORDS), _WIDTH))
        encoder = Model("lookup", _encode, dims={"nO": _WIDTH}, attrs={"vectors": vectors})
        build = spacy.registry.architectures.get("spacy.TransitionBasedParser.v2")
        model = build(encoder, kind, design.extra_tokens, 5, design.pieces, design.upper)
        cls = cls or {"parser": factories.DependencyParser, "ner": factories.EntityRecognizer}[kind]
        pipe = cls(VOCAB, model, **options)
        labels = {"left_labels": ARC_LABELS, "right_labels": ARC_LABELS}
        pipe.moves.initialize_actions(pipe.moves.get_actions(entity_types=ENTITY_LABELS, **labels))
        pipe.set_output(pipe.moves.n_moves)
        set_weights(pipe, whole_numbers)
        for label in design.late_labels:
            pipe.add_label(label)
    return pipe


def favour(pipe, prefixes, amount=10_000):
    """Raise the scores of the classes whose names begin so."""
    bias = pipe.model.layers[2 if pipe.model.attrs["has_upper"] else 1].get_param("b")
    for each in range(pipe.moves.n_moves):
        if pipe.moves.get_class_name(each).startswith(prefixes):
            bias[each] += amount


def document(rng, length, presets=0.0, words=WORDS):
    """`presets` is about the share of tokens with each kind of preset annotation."""
    starts = rng.choice([None, True, False], length, p=[1 - presets, presets / 4, 3 * presets / 4])
    doc = Doc(VOCAB, rng.choice(words, length).tolist(), sent_starts=starts.tolist())
    spans, position = {"entities": [], "blocked": [], "outside": []}, 0
    while position < length:
        end = min(length, position + int(rng.integers(1, 5)))
        if rng.random() < presets:
            label = str(rng.choice([*ENTITY_LABELS, "late"]))
            spans[rng.choice([*spans, "entities"])].append(Span(doc, position, end, label))
        position = end
    doc.set_ents(**spans, default="unmodified")
    return doc


def documents(count, length, presets=0.0, **options):
    rng = default_rng(0)
    return [document(rng, length, presets, **options) for _ in range(count)]


def example(rng, length):
    doc = document(rng, length, words=["a", "b", "E", "."])
    gold, root = doc.copy(), 0
    for token in gold:
        if token.i == 0 or rng.random() < 0.15:
            root, token.dep_ = token.i, "ROOT"
        else:
            token.head, token.dep_ = gold[root], str(rng.choice([*ARC_LABELS[:2], "late"]))
    labels = rng.choice([*ENTITY_LABELS, "late"], length).tolist()
    gold.ents = [Span(gold, i, i + 1 + i % 3, labels[i]) for i in range(0, length - 3, 4)]
    return Example(doc, gold)


def scramble_entities(rng, doc):
    """Preset tags that needn't make sense together, as `from_array` allows."""
    iob = rng.choice(4, len(doc), p=[0.7, 0.15, 0.05, 0.1])
    labels = numpy.array([0, *map(VOCAB.strings.add, ENTITY_LABELS)], "uint64")
    types = rng.choice(labels, len(doc)) * (iob % 2).astype("uint64")
    doc.from_array(["ENT_IOB", "ENT_TYPE"], numpy.stack([iob.astype("uint64"), types], 1))


def spacys(pipe):
    """The class of spaCy's own that a component derives from. Its methods take spaCy's steps."""
    return type(pipe).__bases__[-1]


def annotated(pipe, greedy_parse, docs):
    docs = [doc.copy() for doc in docs]
    states = greedy_parse(pipe, docs)
    assert all(type(state).__name__ == "StateClass" and state.is_final() for state in states)
    pipe.set_annotations(docs, states)
    names = ["HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE"]
    return [(doc.to_array(names).tolist(), state.arcs) for doc, state in zip(docs, states)]


def assert_same_as_spacy(pipe, docs):
    ours = annotated(pipe, type(pipe).greedy_parse, docs)
    assert ours == annotated(pipe, spacys(pipe).greedy_parse, docs)
