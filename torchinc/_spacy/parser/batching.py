"""Whether a parser's encoder gives each document the same vectors in any batch.

The answer comes from the encoder's graph, which is built for this alone and never run. An encoder
that has no graph may do anything, so it counts as depending on its batches.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..._graph import (
    FLOATS,
    LENGTHS,
    Batch,
    Definition,
    Kind,
    Refusal,
    Sequences,
    Tracer,
    Value,
    backend_of,
    keeps_sequences_apart,
    placeholder,
)
from ...model import Model
from ...model._observers import forward_of
from ..layers import trace_lengths

_ANY_BACKEND: Any = None  # As for export, which looks through observers.
# For each transition model: the guards of its encoder's graph, and whether that allows any batch.
_ANSWERS: WeakKeyDictionary[Model, tuple[Callable, bool]] = WeakKeyDictionary()


def allows_any_batch(model: Model) -> bool:
    """For spaCy's transition model, as it is now. The answer is kept until the model is edited."""
    bind, answer = _ANSWERS.get(model) or (None, False)
    if bound := bind and bind(model, model.ops):
        layers, _, _ = bound
    else:
        g = _EncoderTracer(model, False, _ANY_BACKEND)
        answer, layers = _keeps_documents_apart(g), g.layers
        _ANSWERS[model] = g.guards.binder(_ANY_BACKEND), answer
    return answer and all(map(_is_stock, {id(layer.ops): layer.ops for layer in layers}.values()))


def _is_stock(ops: Any) -> bool:
    """A graph says what its layers compute with the stock methods of `Ops`."""
    backend = backend_of(ops)
    return backend is not None and not backend.replaced


def _keeps_documents_apart(g: Tracer) -> bool:
    docs = placeholder(Kind("objects"))
    try:
        vectors = g.floats(g.child(0, docs))
    except Refusal:
        return False
    return vectors.batch_dim is trace_lengths(g, docs) and keeps_sequences_apart(g.nodes)


class _EncoderTracer(Tracer):
    """Also knows the transformer plugins' listeners, well enough to tell which rows they mix."""

    def find_definition(self, layer: Any) -> Definition | str:
        forward = forward_of(layer) if type(layer).__call__ is Model.__call__ else None
        name = getattr(forward, "__module__", None), getattr(forward, "__qualname__", None)
        if forward is not None and name in _LISTENERS:
            return Definition(forward, _LISTENERS[name])
        return super().find_definition(layer)


def _trace_pieces(g: Tracer, docs: Batch) -> Batch:
    """What a transformer has left on each Doc: a sequence of word pieces for each token."""
    pieces_per_token = Value(LENGTHS, trace_lengths(g, docs))
    return Sequences("ragged", Value(FLOATS, pieces_per_token, (g.dim("nO"),)), pieces_per_token)


def _trace_pooling(g: Tracer, pieces: Batch) -> Batch:
    """The child gets all of a batch's pieces at once, and gives a row for each token."""
    tokens_per_doc = g.sequences(pieces, "ragged").lengths.batch_dim
    vectors = g.floats(g.child(0, pieces))
    is_pooled = isinstance(tokens_per_doc, Value) and vectors.batch_dim is tokens_per_doc
    g.require(is_pooled, "its child doesn't give a row for each token")
    return Sequences("list", vectors, vectors.batch_dim)  # type: ignore[arg-type]


def _trace_last_layer(g: Tracer, docs: Batch) -> Batch:
    return g.child(0, _trace_pieces(g, docs))


_CURATED = "spacy_curated_transformers.models"
# By the names of their forward functions, so that neither plugin has to be imported.
_LISTENERS: dict[tuple[Any, Any], Callable[[Tracer, Batch], Batch]] = {
    ("spacy_transformers.layers.listener", "forward"): _trace_pieces,
    ("spacy_transformers.layers.trfs2arrays", "forward"): _trace_pooling,
    (f"{_CURATED}.listeners", "last_transformer_layer_listener_forward"): _trace_last_layer,
    (f"{_CURATED}.pooling", "with_ragged_last_layer_forward"): _trace_pooling,
}
