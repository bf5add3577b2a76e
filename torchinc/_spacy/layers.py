"""Lowerings for spaCy's layers that read Docs: features, n-grams and static vectors, and for export
also characters and listeners.

Each reads a whole batch on the host, and hands it to the device at once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy
import torch
from spacy.ml._character_embed import forward as characters_forward
from spacy.ml.extract_ngrams import forward as ngrams_forward
from spacy.ml.featureextractor import forward as features_forward
from spacy.ml.staticvectors import forward as vectors_forward
from spacy.pipeline.tok2vec import forward as listener_forward
from spacy.tokens import Doc
from spacy.vectors import Vectors
from torch import Tensor

from .._arrays.bridge import Array, to_numpy
from .._graph import Bag, Batch, Builder, Declined, Operation, Sequences, Value, lowering
from .._graph.batches import OBJECT_TYPES, host_lengths
from .._graph.ir import FLOATS, IDS, KEYS, LENGTHS, OBJECTS
from .._graph.operations import GATHER, Recorded
from ..backends import Ops
from ..backends._boundary import boundary
from ..kernels import linear, sparse
from ..kernels.tables import gather
from ..layers._packing import with_lengths_on_device
from ..layers.dropout import lower_shared_dropout

_BYTE_VALUES = 256


def register() -> None:
    OBJECT_TYPES.add(Doc)
    lowering(features_forward)(_lower_features)
    lowering(ngrams_forward, "ngrams")(_lower_ngrams)
    miscounts = "spaCy's gradient counts a repeated character only once"
    lowering(characters_forward, why_export_only=miscounts)(_lower_characters)
    listens = "it reads another component's output"
    lowering(listener_forward, why_export_only=listens)(_lower_listener)
    lowering(vectors_forward, "flatten", "gemm")(_lower_vectors)


def _lengths(docs: Sequence[Doc]) -> Tensor:
    sizes = list(map(len, docs))
    if not any(sizes):
        raise Declined
    return host_lengths(sizes)


def _joined(docs: Sequence[Doc], attributes: Any) -> Array:
    arrays = [doc.to_array(attributes) for doc in docs]
    return arrays[0] if len(arrays) == 1 else numpy.concatenate(arrays)


def _attributes(docs: Sequence[Doc], ops: Ops, columns: tuple[int | str, ...]) -> Tensor:
    """(rows, columns)"""
    keys = _joined(docs, list(columns)).reshape(-1, len(columns))
    return boundary(ops).tensor(keys.view(numpy.int64))


def _vectors(docs: Sequence[Doc], ops: Ops, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each distinct word's vector, 1 or 0 for whether it is known, and each token's word."""
    vectors = docs[0].vocab.vectors
    if type(vectors) is not Vectors or vectors.shape[1] != width or not vectors.shape[0]:
        raise Declined
    words, places = numpy.unique(_joined(docs, vectors.attr), return_inverse=True)
    if vectors.mode == "default":
        rows = to_numpy(vectors.find(keys=words.tolist()))
        table, known = vectors.data[rows], rows >= 0
    else:
        table, known = vectors.get_batch(words), numpy.ones(len(words), bool)
    if table.dtype != numpy.float32:
        raise Declined
    cross = boundary(ops).tensor
    return cross(table), cross(known.astype(numpy.float32)[:, None]), cross(places)


def _token_vectors(docs: Sequence[Doc], ops: Ops, width: int) -> Tensor:
    """(rows, width), with zeros for unknown words."""
    table, known, places = _vectors(docs, ops, width)
    return gather(table.where(known > 0, 0), places)


def _characters(docs: Sequence[Doc], ops: Ops, count: int) -> Tensor:
    """(rows, count): bytes from either end of each token, in UTF-8."""
    arrays: Any = [doc.to_utf8_array(nr_char=count) for doc in docs]
    return boundary(ops).tensor(numpy.concatenate(arrays)).long()


def _embed_characters(characters: Tensor, E: Tensor) -> Tensor:
    """E has a table of 256 rows for each position, one after another."""
    first_rows = torch.arange(0, E.shape[0], _BYTE_VALUES, device=E.device)
    return gather(E, characters + first_rows).flatten(1)


def _tensors(docs: Sequence[Doc], ops: Ops, width: int) -> Tensor:
    """What an earlier component left in each `doc.tensor`, or zeros."""
    arrays = [doc.tensor if doc.tensor.size else ops.alloc2f(len(doc), width) for doc in docs]
    return boundary(ops).tensor(ops.flatten(arrays))


def _project(table: Tensor, known: Tensor, W: Tensor, affine: Callable = linear.affine) -> Tensor:
    return affine(table, W, None).where(known > 0, 0)


def _eager_project(table: Tensor, known: Tensor, W: Tensor) -> Tensor:
    return _project(table, known, W, linear.fast_affine)


def _record_project(table: Tensor, known: Tensor, W: Tensor) -> Recorded:
    # As in spaCy, an unknown word's gradient counts too, with the table's last vector.
    return _eager_project(table, known, W), lambda dY: (None, None, linear.gemm(dY.T, table))


DOC_LENGTHS = Operation("lengths", _lengths)
ATTRIBUTES = Operation("features", _attributes)
VECTORS = Operation("word_vectors", _vectors)
_TOKEN_VECTORS = Operation("vectors", _token_vectors)
_CHARACTERS = Operation("characters", _characters)
_EMBED_CHARACTERS = Operation("embed_characters", _embed_characters, is_rowwise=True)
_TENSORS = Operation("tensor", _tensors)
_PROJECT_KNOWN = Operation("project_vectors", partial(linear.affine, b=None), is_rowwise=True)
_PROJECT = Operation("project_vectors", _project, _record_project, _eager_project)
_NGRAMS = Operation(
    "ngrams",
    with_lengths_on_device(lambda keys, **rest: sparse.ngram_features(keys[:, 0], **rest)),
)


def lower_lengths(graph: Builder, docs: Batch) -> Value:
    """The Docs' rows are named for the Docs, and their tokens' rows for their lengths."""
    is_docs = isinstance(docs, Value) and docs.dtype == OBJECTS
    graph.require(is_docs, "its input is not a list of Docs")
    return graph.add(DOC_LENGTHS, [docs], Value(LENGTHS, docs.rows))[0]


def _read(
    graph: Builder, reader: Operation, docs: Batch, dtype: str, size: int, **options: Any
) -> Value:
    """`size` values for each token."""
    output = Value(dtype, lower_lengths(graph, docs), (size,))
    return graph.add(reader, [docs, graph.ops], output, **options)[0]


def _lower_attributes(graph: Builder, docs: Batch, columns: Any) -> Sequences:
    lengths = lower_lengths(graph, docs)
    is_list = isinstance(columns, list | tuple) and all(isinstance(c, int | str) for c in columns)
    graph.require(is_list and columns, "its columns are not a list of attributes")
    keys = _read(graph, ATTRIBUTES, docs, KEYS, len(columns), columns=tuple(columns))
    return Sequences("list", keys, lengths)


def _lower_features(graph: Builder, docs: Batch) -> Batch:
    return _lower_attributes(graph, docs, graph.attr("columns"))


def _lower_ngrams(graph: Builder, docs: Batch) -> Batch:
    size = graph.count("ngram_size", 1)
    _, words, lengths, _ = _lower_attributes(graph, docs, [graph.attr("attr")])
    outputs = Value(KEYS, lengths, (size,)), Value(FLOATS, lengths, (size,))
    keys, amounts = graph.add(_NGRAMS, [words, lengths], *outputs, size=size)
    return Bag(keys, amounts, lengths)


def _lower_vectors(graph: Builder, docs: Batch) -> Batch:
    lengths, W, words = lower_lengths(graph, docs), graph.parameter("W", 2), object()
    if graph.is_for_export:
        vectors = _read(graph, _TOKEN_VECTORS, docs, FLOATS, W.width, width=W.width)
        Y = graph.apply(_PROJECT_KNOWN, vectors, W, width=W.shape[0])
        return Sequences("ragged", lower_shared_dropout(graph, Y), lengths)
    outputs = Value(FLOATS, words, (W.width,)), Value(FLOATS, words, (1,)), Value(IDS, lengths)
    table, known, places = graph.add(VECTORS, [docs, graph.ops], *outputs, width=W.width)
    projected = graph.apply(_PROJECT, table, known, W, width=W.shape[0])
    (Y,) = graph.add(GATHER, [projected, places], Value(FLOATS, lengths, projected.shape))
    return Sequences("ragged", lower_shared_dropout(graph, Y), lengths)


def _lower_characters(graph: Builder, docs: Batch) -> Batch:
    count, E = graph.dim("nC"), graph.parameter("E", 2)
    graph.require(E.shape[0] == count * _BYTE_VALUES, "its table doesn't fit its dimensions")
    characters = _read(graph, _CHARACTERS, docs, IDS, count, count=count)
    Y = graph.apply(_EMBED_CHARACTERS, characters, E, width=count * E.width)
    return Sequences("list", Y, lower_lengths(graph, docs))


def _lower_listener(graph: Builder, docs: Batch) -> Batch:
    width = graph.dim("nO")
    tensor = _read(graph, _TENSORS, docs, FLOATS, width, width=width)
    return Sequences("list", tensor, lower_lengths(graph, docs))
