"""The part of `pipeline.py` that only pipelines with a transformer need. It imports this itself.

This splits text into pieces, and runs spans of equal length together, so that none is padded. Each
document then gets a dict, as `doc._.trf_data`:

    vectors: (pieces, width), each token's pieces in turn, from the last layer.
    lengths: (tokens,), how many pieces each token has.
    layers: (pieces, layers, width), only if the original had `all_layer_outputs`.
"""

import json
import string
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import spacy
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span, Token
from thinc.api import Model

ENCODER, JOIN, TOKENIZER = "encoder.onnx", "join.onnx", "tokenizer.json"
SENTENCEPIECE = "sentencepiece.model"
_PIECES_AT_ONCE = 512  # More make the products no faster, and the activations larger.

Run = Callable[[str, Sequence[str], Sequence[dict[str, Any]]], list[list[numpy.ndarray]]]
Vectors = dict[str, numpy.ndarray]


class _Split(NamedTuple):
    """A document, as the two graphs take it."""

    spans: list[list[int]]  # Each one's piece ids.
    lengths: list[int]  # Each token's number of pieces.
    join_inputs: dict[str, list[int]]


class Transformer:
    def __init__(self, description: dict[str, Any], files: Mapping[str, Any]) -> None:
        self._layers, self._width = description["layers"], description["width"]
        splitter = _TextSplitter if description["splits"] == "text" else _TokenSplitter
        self._split = splitter(description, files)

    def __call__(self, docs: Sequence[Doc], run: Run) -> list[Vectors]:
        splits = [self._split(doc) if len(doc) else _Split([], [], {}) for doc in docs]
        encoded = iter(_encode([span for split in splits for span in split.spans], run))
        return [self._join(split, [next(encoded) for _ in split.spans], run) for split in splits]

    def _join(self, split: _Split, spans: list[numpy.ndarray], run: Run) -> Vectors:
        if any(split.lengths):
            inputs = {name: numpy.array(each, "int64") for name, each in split.join_inputs.items()}
            [[rows]] = run(JOIN, ["pieces"], [{"span_vectors": numpy.concatenate(spans), **inputs}])
        else:
            rows = numpy.zeros((0, self._layers, self._width), "float32")
        vectors = {"vectors": rows[:, -1], "lengths": numpy.array(split.lengths, "int64")}
        return vectors | ({"layers": rows} if self._layers > 1 else {})


def _encode(spans: list[list[int]], run: Run) -> list[numpy.ndarray]:
    """Each span's (pieces, layers, width)."""
    by_length, encoded = defaultdict(list), dict[int, numpy.ndarray]()
    for index, span in enumerate(spans):
        by_length[len(span)].append(index)
    groups = [
        group
        for length, indices in by_length.items()
        for group in spacy.util.minibatch(indices, max(_PIECES_AT_ONCE // length, 1))
    ]
    # The largest go first, so that the threads finish together.
    groups.sort(key=lambda group: len(group) * len(spans[group[0]]), reverse=True)
    batches = [{"ids": numpy.array([spans[each] for each in group], "int64")} for group in groups]
    for group, (vectors,) in zip(groups, run(ENCODER, ["span_vectors"], batches)):
        encoded.update(zip(group, vectors))
    return [encoded[index] for index in range(len(spans))]


class _TokenSplitter:
    """For spacy-curated-transformers: each token into pieces, and the pieces into spans."""

    def __init__(self, description: dict[str, Any], files: Mapping[str, Any]) -> None:
        self._spans, self._settings = description["spans"], description["tokenizer"]
        self._max_pieces = description["max_pieces"]
        self._kind = kind = self._settings["kind"]
        if kind == "characters":
            self._tokenizer = json.loads(files[TOKENIZER])
            return
        import curated_tokenizers as library

        if kind == "sentencepiece":
            self._tokenizer = library.SentencePieceProcessor.from_protobuf(files[SENTENCEPIECE])
        elif kind == "wordpiece":
            self._tokenizer = library.WordPieceProcessor(json.loads(files[TOKENIZER]))
        else:
            tables = json.loads(files[TOKENIZER])
            merges = list(map(tuple, tables["merges"]))
            self._tokenizer = library.ByteBPEProcessor(tables["vocab"], merges)

    def __call__(self, doc: Doc) -> _Split:
        pieces, settings = list(map(self._pieces, doc)), self._settings
        ids = [settings["first_id"], *(each for own in pieces for each in own), settings["last_id"]]
        window, stride = self._spans["window"], self._spans["stride"]
        spans = [ids[start : start + window] for start in range(0, len(ids), stride)]
        if len(spans[0]) > self._max_pieces:
            raise ValueError(
                f"A span has a length of {len(spans[0])} pieces, which is larger than the model's "
                f"maximum sequence length of {self._max_pieces}."
            )
        return _Split(spans, list(map(len, pieces)), {"span_lengths": list(map(len, spans))})

    def _pieces(self, token: Token) -> list[int]:
        settings, tokenizer, text = self._settings, self._tokenizer, token.text
        if self._kind == "characters":
            form = settings["normalize"]
            characters = unicodedata.normalize(form, text) if form else text
            return [tokenizer.get(each, settings["unknown_id"]) for each in characters]
        if token.is_space:
            return []
        if self._kind == "sentencepiece":
            return tokenizer.encode_as_ids(text)
        if self._kind == "byte_bpe":
            return tokenizer.encode_as_ids((token.nbor(-1).whitespace_ if token.i else "") + text)
        text = token.lower_ if settings["lowercase"] else text
        text = _without_accents(text) if settings["strip_accents"] else text
        words = _around_punctuation(text) if settings["split_punctuation"] else [text]
        ids = (each for word in words for each in tokenizer.encode(word)[0])
        return [each if each >= 0 else settings["unknown_id"] for each in ids]


def _without_accents(text: str) -> str:
    parts = unicodedata.normalize("NFD", text)
    return "".join(each for each in parts if unicodedata.category(each) != "Mn")


def _around_punctuation(text: str) -> Iterator[str]:
    def is_mark(character: str) -> bool:
        return character in string.punctuation or unicodedata.category(character)[0] == "P"

    for are_marks, run in groupby(text, is_mark):
        word = "".join(run)
        yield from word if are_marks else [word]


class _TextSplitter:
    """For spacy-transformers: the tokens into spans, and each span's text into pieces."""

    def __init__(self, description: dict[str, Any], files: Mapping[str, Any]) -> None:
        from tokenizers import Tokenizer

        self._spans, self._max_pieces = description["spans"], description["max_pieces"]
        self._cut_at = description["cut_at"]
        self._tokenizer = Tokenizer.from_buffer(files[TOKENIZER])
        self._tokenizer.encode_special_tokens = description["tokenizer"]["split_special_tokens"]

    def __call__(self, doc: Doc) -> _Split:
        spans, rows_by_token, first_row = [], [list[int]() for _ in doc], 0
        for span in self._spans_of(doc):
            encoding = self._tokenizer.encode(span.text)
            if not (ids := encoding.ids[: self._cut_at]):
                continue
            if self._max_pieces and len(ids) > self._max_pieces:
                raise RuntimeError(
                    f"A span has {len(ids)} pieces, and the model takes {self._max_pieces} at most."
                )
            for piece, tokens in enumerate(_owners(span, encoding.offsets[: len(ids)])):
                for token in tokens:
                    rows_by_token[span.start + token].append(first_row + piece)
            spans.append(ids)
            first_row += len(ids)
        rows = [row for own in rows_by_token for row in own]
        return _Split(spans, list(map(len, rows_by_token)), {"rows": rows})

    def _spans_of(self, doc: Doc) -> Iterable[Span]:
        if self._spans["kind"] != "strided":
            return doc.sents if self._spans["kind"] == "sentences" else [doc[:]]
        window, stride, spans = self._spans["window"], self._spans["stride"], []
        for start in range(0, len(doc), stride):
            is_remainder = start + stride > len(doc)
            spans.append(doc[start:] if is_remainder else doc[start : start + window])
            if spans[-1].end == len(doc):
                break
        return spans


def _owners(span: Span, offsets: list[tuple[int, int]]) -> Iterator[range]:
    """For each piece, the tokens that it overlaps, or else the one whose trailing space it is."""
    starts = [token.idx - span.start_char for token in span]
    ends = [start + len(token) for start, token in zip(starts, span)]
    for start, end in offsets:
        overlapped = range(bisect_right(ends, start), bisect_left(starts, end))
        before = range(bisect_left(ends, start), bisect_left(ends, end))
        yield (overlapped or before) if start < end else range(0)


def read_pieces(docs: Sequence[Doc], spec: dict[str, Any], own: list[Vectors] | None) -> Any:
    """One of a listener's inputs. own: from its component's own transformer, if it has one."""
    arrays = []
    for doc, given in zip(docs, own or [doc._.trf_data for doc in docs]):
        # Without pieces, a token gets one of zeros. Only spacy-transformers allows finding none.
        if given is None or (spec["allows_no_pieces"] and not given["lengths"].any()):
            counts = numpy.ones(len(doc), "int64")
            is_counts = spec["source"] == "piece_counts"
            arrays.append(counts if is_counts else numpy.zeros((len(doc), spec["shape"][1]), "f"))
        elif spec["source"] == "piece_counts":
            arrays.append(given["lengths"])
        else:
            rows = given["layers" if spec["source"] == "piece_layers" else "vectors"]
            arrays.append(rows.reshape(-1, spec["shape"][1]))
    return numpy.concatenate(arrays)


class PieceEncoder(TrainablePipe):
    """In place of either plugin's component."""

    def predict(self, docs: Iterable[Doc]) -> list[Vectors]:
        return self.model.predict(docs)

    def set_annotations(self, docs: Iterable[Doc], predictions: list[Vectors]) -> None:
        for doc, vectors in zip(docs, predictions):
            doc._.trf_data = vectors

    def from_disk(self, path: Path | str, *, exclude: Iterable[str] = ()) -> "PieceEncoder":
        if "model" not in exclude:
            self.model.from_disk(Path(path, "model"))
        return self


def _make_component(nlp: Language, name: str, model: Model) -> PieceEncoder:
    return PieceEncoder(nlp.vocab, model, name)


def register() -> Callable[..., PieceEncoder]:
    """Make this file's functions known to `pipeline.py`, and give it the component's factory."""
    spacy.registry.misc.register("onnx_transformer.v2", func=Transformer)
    spacy.registry.misc.register("onnx_pieces.v2", func=read_pieces)
    if not Doc.has_extension("trf_data"):
        Doc.set_extension("trf_data", default=None)
    return _make_component
