"""Tracing spaCy's layers for spans. Which spans there are is an input of the graph."""

from collections.abc import Sequence
from typing import Any

import torch
from spacy.ml.extract_spans import forward as extract_forward
from spacy.ml.models.entity_linker import build_span_maker, span_maker_forward
from spacy.tokens import Doc
from torch import Tensor

from ..._graph import FLOATS, IDS, LENGTHS, Batch, Operation, Sequences, Tracer, Value, traced_as
from ..._graph.operations import size_from
from ..._padding.plugin import name_of
from ...kernels import segments
from ...layers import chain, list2array, noop, tuplify
from ...model import Model
from ...model._observers import forward_of

_HAND_WRITTEN = "its backprop is hand-written"
_FLATTENER = "spacy.ml.models.span_finder.flattener.<locals>.forward"


def on_docs(categorizer: Model) -> Model:
    """A span categorizer's model takes Docs and spans. This one reads both from Docs."""
    span_maker: Any = build_span_maker()
    return chain(tuplify(noop(), span_maker), categorizer)


def stand_in_for(layer: Model) -> Model | None:
    """The span finder makes a new forward function for each model, so none can be registered."""
    return list2array() if name_of(forward_of(layer)) == _FLATTENER else None


def sentences_around(model: Model) -> int | None:
    """How many sentences on either side of an entity's own the linker's model reads."""
    makers = [node for node in model.walk() if forward_of(node) is span_maker_forward]
    return makers[0].attrs["n_sents"] if makers else None


def _sample(name: str, *for_each_doc: int) -> Operation:
    """An input that the loader supplies. Here it only has to give something to trace with."""

    def sample(docs: Sequence[Doc]) -> Tensor:
        return torch.tensor(for_each_doc * len(docs))

    return Operation(name, sample)


_COUNTS, _STARTS = _sample("span_counts", 2), _sample("span_starts", 0, 1)
_LENGTHS = _sample("span_lengths", 2, 2)


@traced_as(span_maker_forward, why_export_only=_HAND_WRITTEN)
def _trace_spans(g: Tracer, docs: Any) -> Batch:
    (counts,) = g.add(_COUNTS, [docs], Value(LENGTHS, docs.batch_dim))
    (starts,) = g.add(_STARTS, [docs], Value(IDS, counts))
    return counts, starts, *g.add(_LENGTHS, [docs], Value(LENGTHS, counts))


def _extract(X: Tensor, lengths: Tensor, counts: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
    """(tokens, width) -> each span's rows in turn. A span's start is within its document."""
    firsts = segments.starts(lengths)[segments.segment_of_row(counts, starts.shape[0])] + starts
    rows = size_from(sizes.sum())
    shifts = (firsts - segments.starts(sizes))[segments.segment_of_row(sizes, rows)]
    return X.index_select(0, torch.arange(rows) + shifts)


_EXTRACT = Operation("extract_spans", _extract)


@traced_as(extract_forward, why_export_only=_HAND_WRITTEN)
def _trace_extraction(g: Tracer, X: Batch) -> Batch:
    is_pair = type(X) is tuple and len(X) == 2 and type(X[1]) is tuple
    g.require(is_pair, "its spans are not those of a suggester or of spaCy's span maker")
    tokens, (counts, starts, sizes) = g.sequences(X[0], "ragged"), X[1]
    inputs = g.floats(tokens.data), tokens.lengths, counts, starts, sizes
    (rows,) = g.add(_EXTRACT, inputs, Value(FLOATS, sizes, tokens.data.shape))
    return Sequences("ragged", rows, sizes)
