"""Small seeded components and documents, on which to compare our steps with spaCy's.

All weights and vectors are small multiples of a half. So scores are exact in any order of summing,
and both sides have to take the same moves, ties included.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
from spacy.ml.models.parser import build_tb_parser_model
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from .moves import IOB_BEGIN, IOB_INSIDE

_WIDTH, _HIDDEN = 4, 6
_LABELS = {"ner": ("A", "B"), "parser": ("dep", "subtok")}
_IOB_OUTSIDE = 2
# Runs of preset (ENT_IOB, ENT_TYPE), and how often each is drawn. The last few are malformed.
_ENTITY_PRESETS: dict[tuple[tuple[int, str], ...], int] = {
    ((0, ""),): 40,
    ((_IOB_OUTSIDE, ""),): 4,
    ((IOB_BEGIN, ""),): 3,
    ((IOB_BEGIN, "B"),): 3,
    ((IOB_BEGIN, "A"), (IOB_INSIDE, "A")): 3,
    ((IOB_BEGIN, "B"), (IOB_INSIDE, "B"), (IOB_INSIDE, "B")): 3,
    ((IOB_BEGIN, "A"), (IOB_INSIDE, "B")): 1,
    ((IOB_INSIDE, "A"),): 1,
}


class SampleConfig(NamedTuple):
    kind: Any  # "parser" or "ner".
    seed: int
    extra_tokens: bool
    pieces: int
    has_upper: bool


def new_vocab() -> Vocab:
    vocab = Vocab(strings=[*_LABELS["ner"], *_LABELS["parser"]])
    vocab[" "].is_space = True
    return vocab


def _halves(rng: numpy.random.Generator, *shape: int) -> numpy.ndarray:
    return rng.choice(numpy.array([-1, -0.5, 0, 0.5, 1], "float32"), shape)


def component(cls: type, vocab: Vocab, config: SampleConfig) -> Any:
    """A component whose encoder reads `doc.tensor`, with one label that training has never seen."""
    listener = Tok2VecListener("*", _WIDTH)
    model = build_tb_parser_model(
        listener, config.kind, config.extra_tokens, _HIDDEN, config.pieces, config.has_upper
    )
    pipe = cls(vocab, model, update_with_oracle_cut_size=0)  # Cutting would draw from `random`.
    for action, labels in _actions(pipe.moves, _LABELS[config.kind]).items():
        for label in labels:
            pipe.moves.add_action(action, label)
    pipe.set_output(pipe.moves.n_moves)
    rng = numpy.random.default_rng(config.seed)
    set_weights(pipe, lambda shape: _halves(rng, *shape))
    pipe.add_label("late")
    return pipe


def set_weights(pipe: Any, draw: Callable[[tuple[int, ...]], numpy.ndarray]) -> None:
    """Set the weights without `initialize`, which would draw from numpy's global generator."""
    encoder, lower, upper = pipe.model.layers
    projection, classes = encoder.layers[-1], pipe.moves.n_moves
    nF, nH, nP, nI = map(lower.get_dim, ("nF", "nO", "nP", "nI"))
    shapes = {
        projection: {"W": (nI, projection.get_dim("nI")), "b": (nI,)},
        lower: {"W": (nF, nH, nP, nI), "b": (nH, nP), "pad": (1, nF, nH, nP)},
    }
    if pipe.model.attrs["has_upper"]:
        upper.set_dim("nI", nH)
        shapes[upper] = {"W": (classes, nH), "b": (classes,)}
    for layer, params in shapes.items():
        for name, shape in params.items():
            layer.set_param(name, layer.ops.asarray(draw(shape)))


def _actions(system: Any, labels: tuple[str, ...]) -> Any:
    return system.get_actions(entity_types=labels, left_labels=labels, right_labels=labels)


def _document(vocab: Vocab, rng: numpy.random.Generator, words: list[str], **presets: Any) -> Doc:
    doc = Doc(vocab, words, **presets)
    doc.tensor = _halves(rng, len(doc), _WIDTH)
    return doc


def documents(vocab: Vocab, config: SampleConfig, count: int, length: int) -> list[Doc]:
    """Docs with whitespace, preset sentence boundaries and, for the recognizer, preset entities."""
    rng, shape = numpy.random.default_rng(config.seed), (count, length)
    words = rng.choice(["word", " "], shape, p=[0.85, 0.15]).tolist()
    starts = rng.choice([0, 1, -1], shape, p=[0.75, 0.08, 0.17]).tolist()
    docs = [_document(vocab, rng, each, sent_starts=flags) for each, flags in zip(words, starts)]
    if config.kind == "ner":
        runs = [run for run, weight in _ENTITY_PRESETS.items() for _ in range(weight)]
        for doc, drawn in zip(docs, rng.integers(len(runs), size=shape).tolist()):
            tags = [(iob, vocab.strings[label]) for each in drawn for iob, label in runs[each]]
            presets: Any = numpy.array(tags[:length], "uint64")
            doc.from_array(["ENT_IOB", "ENT_TYPE"], presets)
    return docs


def examples(vocab: Vocab, config: SampleConfig) -> list[Example]:
    """Two sentences with arcs in both directions, and entities of each length up to three."""
    rng, words = numpy.random.default_rng(config.seed), ["word"] * 9
    gold = Doc(
        vocab,
        words,
        heads=[1, 1, 3, 1, 3, 7, 7, 7, 7],
        deps=["subtok", "ROOT", "dep", "dep", "subtok", "dep", "dep", "ROOT", "dep"],
        ents=["B-A", "I-A", "I-A", "O", "B-B", "B-late", "O", "B-B", "I-B"],
    )
    return [Example(_document(vocab, rng, words), gold) for _ in range(3)]
