"""Tracing spaCy's layers that read Docs: features, n-grams, static vectors and listeners, and
for export also characters.

Each reads a whole batch on the host, and hands it to the device at once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy
import torch
from spacy.ml._character_embed import forward as characters_forward
from spacy.ml.extract_ngrams import forward as ngrams_forward
from spacy.ml.featureextractor import forward as features_forward
from spacy.ml.staticvectors import forward as vectors_forward
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.pipeline.tok2vec import forward as listener_forward
from spacy.tokens import Doc
from spacy.vectors import Vectors
from torch import Tensor

from .._arrays.bridge import Array, to_numpy
from .._graph import (
    FLOATS,
    IDS,
    KEYS,
    LENGTHS,
    OBJECT_TYPES,
    OBJECTS,
    Bag,
    Batch,
    Declined,
    Operation,
    Recorded,
    Sequences,
    Tracer,
    Value,
    host_lengths,
    traced_as,
)
from .._graph.operations import GATHER, gemm, on_device
from ..backends import Ops
from ..backends._boundary import HOST, boundary
from ..kernels import linear, sparse
from ..kernels.tables import gather
from ..layers.dropout import shared_dropout

_BYTE_VALUES = 256
_FLOAT32 = (numpy.dtype("float32"),)  # `in` tries identity first, which `==` doesn't.


def register() -> None:
    OBJECT_TYPES.add(Doc)
    traced_as(features_forward)(_trace_features)
    traced_as(ngrams_forward)(_trace_ngrams)
    miscounts = "spaCy's gradient counts a repeated character only once"
    traced_as(characters_forward, why_export_only=miscounts)(_trace_characters)
    traced_as(listener_forward, kind=Tok2VecListener)(_trace_listener)
    traced_as(vectors_forward)(_trace_vectors)


def _lengths(docs: Sequence[Doc]) -> list[int]:
    sizes = list(map(len, docs))
    if not any(sizes):
        raise Declined
    return sizes


def token_attributes(docs: Sequence[Doc], attributes: Any) -> Array:
    arrays = list(map(methodcaller("to_array", attributes), docs))
    return arrays[0] if len(arrays) == 1 else numpy.concatenate(arrays)


def _attributes(docs: Sequence[Doc], ops: Ops, columns: tuple[int | str, ...]) -> Tensor:
    """(rows, columns)"""
    keys = token_attributes(docs, list(columns)).reshape(-1, len(columns))
    return boundary(ops).tensor(keys.view(numpy.int64))


def _vectors(docs: Sequence[Doc], ops: Ops, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each distinct word's vector, 1 or 0 for whether it is known, and each token's word."""
    vectors = docs[0].vocab.vectors
    if type(vectors) is not Vectors or vectors.shape[1] != width or not vectors.shape[0]:
        raise Declined
    words, places = numpy.unique(token_attributes(docs, vectors.attr), return_inverse=True)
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
    arrays = []
    for doc in docs:
        array = doc.tensor
        array = array if array.size else ops.alloc2f(len(doc), width)
        if array.shape != (len(doc), width) or array.dtype not in _FLOAT32:
            raise Declined
        arrays.append(array)
    if len(arrays) == 1 and type(array) is numpy.ndarray and boundary(ops) is HOST:
        return torch.from_numpy(array.copy())
    return boundary(ops).tensor(ops.flatten(arrays))


def _project(table: Tensor, known: Tensor, W: Tensor, affine: Callable = linear.affine) -> Tensor:
    return affine(table, W, None).where(known > 0, 0)


def _fast_project(table: Tensor, known: Tensor, W: Tensor) -> Tensor:
    return _project(table, known, W, linear.fast_affine)


def _record_project(ops: Any, table: Tensor, known: Tensor, W: Tensor) -> Recorded:
    # As in spaCy, an unknown word's gradient counts too, with the table's last vector.
    return _fast_project(table, known, W), lambda dY: (None, None, ops.gemm(dY, table, trans1=True))


DOC_LENGTHS = Operation("lengths", lambda docs: host_lengths(_lengths(docs)), fast=_lengths)
ATTRIBUTES = Operation("features", _attributes)
VECTORS = Operation("word_vectors", _vectors, gives_tuple=True)
_TOKEN_VECTORS = Operation("vectors", _token_vectors)
_CHARACTERS = Operation("characters", _characters)
_EMBED_CHARACTERS = Operation("embed_characters", _embed_characters, is_rowwise=True)
_TENSORS = Operation("tensor", _tensors)
_PROJECT_KNOWN = Operation("project_vectors", partial(linear.affine, b=None), is_rowwise=True)
_PROJECT = Operation(
    "project_vectors", _project, _record_project, {"gemm": gemm}, fast=_fast_project
)
_NGRAMS = Operation(
    "ngrams",
    on_device(lambda keys, **rest: sparse.ngram_features(keys[:, 0], **rest)),
    stands_for=("ngrams",),
    gives_tuple=True,
)


def trace_lengths(g: Tracer, docs: Batch) -> Value:
    """Add the node for tokens per Doc. Its output is also the symbol for the token dimension."""
    is_docs = isinstance(docs, Value) and docs.dtype == OBJECTS
    g.require(is_docs, "its input is not a list of Docs")
    return g.add(DOC_LENGTHS, [docs], Value(LENGTHS, docs.batch_dim))[0]


def _read(
    g: Tracer, reader: Operation, docs: Batch, dtype: str, size: int, **options: Any
) -> Value:
    """`size` values for each token."""
    output = Value(dtype, trace_lengths(g, docs), (size,))
    return g.add(reader, [docs, g.ops], output, **options)[0]


def _trace_attributes(g: Tracer, docs: Batch, columns: Any) -> Sequences:
    lengths = trace_lengths(g, docs)
    is_list = isinstance(columns, list | tuple) and all(isinstance(c, int | str) for c in columns)
    g.require(is_list and columns, "its columns are not a list of attributes")
    keys = _read(g, ATTRIBUTES, docs, KEYS, len(columns), columns=tuple(columns))
    return Sequences("list", keys, lengths)


def _trace_features(g: Tracer, docs: Batch) -> Batch:
    return _trace_attributes(g, docs, g.attr("columns"))


def _trace_ngrams(g: Tracer, docs: Batch) -> Batch:
    size = g.count("ngram_size", 1)
    _, words, lengths, _ = _trace_attributes(g, docs, [g.attr("attr")])
    outputs = Value(KEYS, lengths, (size,)), Value(FLOATS, lengths, (size,))
    keys, amounts = g.add(_NGRAMS, [words, lengths], *outputs, size=size)
    return Bag(keys, amounts, lengths)


def _trace_vectors(g: Tracer, docs: Batch) -> Batch:
    lengths, W, words = trace_lengths(g, docs), g.param("W", 2), object()
    if g.is_for_export:
        vectors = _read(g, _TOKEN_VECTORS, docs, FLOATS, W.width, width=W.width)
        Y = g.add_rows(_PROJECT_KNOWN, vectors, W, width=W.shape[0])
        return Sequences("ragged", shared_dropout(g, Y, W, axis=0), lengths)
    outputs = Value(FLOATS, words, (W.width,)), Value(FLOATS, words, (1,)), Value(IDS, lengths)
    table, known, places = g.add(VECTORS, [docs, g.ops], *outputs, width=W.width)
    projected = g.add_rows(_PROJECT, table, known, W, width=W.shape[0])
    (Y,) = g.add(GATHER, [projected, places], Value(FLOATS, lengths, projected.shape))
    return Sequences("ragged", shared_dropout(g, Y, W, axis=0), lengths)


def _trace_characters(g: Tracer, docs: Batch) -> Batch:
    count, E = g.dim("nC"), g.param("E", 2)
    g.require(E.shape[0] == count * _BYTE_VALUES, "its table doesn't fit its dimensions")
    characters = _read(g, _CHARACTERS, docs, IDS, count, count=count)
    Y = g.add_rows(_EMBED_CHARACTERS, characters, E, width=count * E.width)
    return Sequences("list", Y, trace_lengths(g, docs))


def _trace_listener(g: Tracer, docs: Batch) -> Batch:
    is_alone = g.is_train and not g.is_for_export
    g.require(not is_alone, "in training it passes gradients to another component")
    width = g.dim("nO")
    tensor = _read(g, _TENSORS, docs, FLOATS, width, width=width)
    return Sequences("list", tensor, trace_lengths(g, docs))
