"""Lowerings for spaCy's layers that read Docs: features, n-grams and static vectors.

Each reads a whole batch on the host, and hands it to the device at once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from spacy.ml.extract_ngrams import forward as ngrams_forward
from spacy.ml.featureextractor import forward as features_forward
from spacy.ml.staticvectors import forward as vectors_forward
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
from ..kernels.cpu import linear as eager
from ..layers._packing import with_lengths_on_device
from ..layers.dropout import lower_shared_dropout


def register() -> None:
    OBJECT_TYPES.add(Doc)
    lowering(features_forward)(_lower_features)
    lowering(ngrams_forward, "ngrams")(_lower_ngrams)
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


def _project(table: Tensor, known: Tensor, W: Tensor, affine: Callable = linear.affine) -> Tensor:
    return affine(table, W, None).where(known > 0, 0)


def _eager_project(table: Tensor, known: Tensor, W: Tensor) -> Tensor:
    return _project(table, known, W, eager.affine)


def _record_project(table: Tensor, known: Tensor, W: Tensor) -> Recorded:
    # As in spaCy, an unknown word's gradient counts too, with the table's last vector.
    return _eager_project(table, known, W), lambda dY: (None, None, eager.gemm(dY.T, table))


DOC_LENGTHS = Operation("doc_lengths", _lengths)
ATTRIBUTES = Operation("token_attributes", _attributes)
VECTORS = Operation("word_vectors", _vectors)
_PROJECT = Operation("project_vectors", _project, _record_project, _eager_project)
_NGRAMS = Operation(
    "ngrams",
    with_lengths_on_device(lambda keys, **rest: sparse.ngram_features(keys[:, 0], **rest)),
)


def _lower_lengths(graph: Builder, docs: Batch) -> Value:
    """The Docs' rows are named for the Docs, and their tokens' rows for their lengths."""
    is_docs = isinstance(docs, Value) and docs.dtype == OBJECTS
    graph.require(is_docs, "its input is not a list of Docs")
    return graph.add(DOC_LENGTHS, [docs], Value(LENGTHS, docs.rows))[0]


def _lower_attributes(graph: Builder, docs: Batch, columns: Any) -> Sequences:
    lengths = _lower_lengths(graph, docs)
    is_list = isinstance(columns, list | tuple) and all(isinstance(c, int | str) for c in columns)
    graph.require(is_list and columns, "its columns are not a list of attributes")
    keys = Value(KEYS, lengths, (len(columns),))
    (keys,) = graph.add(ATTRIBUTES, [docs, graph.ops], keys, columns=tuple(columns))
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
    lengths, W, words = _lower_lengths(graph, docs), graph.parameter("W", 2), object()
    outputs = Value(FLOATS, words, (W.width,)), Value(FLOATS, words, (1,)), Value(IDS, lengths)
    table, known, places = graph.add(VECTORS, [docs, graph.ops], *outputs, width=W.width)
    projected = graph.apply(_PROJECT, table, known, W, width=W.shape[0])
    (Y,) = graph.add(GATHER, [projected, places], Value(FLOATS, lengths, projected.shape))
    return Sequences("ragged", lower_shared_dropout(graph, Y), lengths)
