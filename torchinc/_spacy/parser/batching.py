"""Whether a parser's encoder gives each document the same vectors in any batch.

The answer comes from the encoder's graph, which is built for this alone and never run. An encoder
that has no graph may do anything, so it counts as depending on its batches.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..._graph import Batch, Builder, Sequences, Value
from ..._graph.batches import Kind, placeholder
from ..._graph.guards import Guards, Lowering, backend_of
from ..._graph.ir import FLOATS, LENGTHS
from ..._graph.lower import Refusal
from ..._graph.reach import keeps_sequences_apart
from ...model import Model
from ...model._observers import forward_of
from ..layers import lower_lengths

_ANY_BACKEND: Any = None  # As for export, which also lowers listeners and looks through observers.
# For each transition model: the guards of its encoder's graph, and whether that allows any batch.
_ANSWERS: WeakKeyDictionary[Model, tuple[Guards, bool]] = WeakKeyDictionary()


def allows_any_batch(model: Model) -> bool:
    """For spaCy's transition model, as it is now. The answer is kept until the model is edited."""
    guards, answer = _ANSWERS.get(model) or (None, False)
    if bound := guards and guards.bind(model, model.ops, _ANY_BACKEND):
        layers = bound[0]
    else:
        graph = _EncoderBuilder(model, False, _ANY_BACKEND)
        answer, layers = _keeps_documents_apart(graph), graph.layers
        _ANSWERS[model] = graph.guards.packed(), answer
    return answer and all(map(_is_stock, {id(layer.ops): layer.ops for layer in layers}.values()))


def _is_stock(ops: Any) -> bool:
    """A graph says what its layers compute with the stock methods of `Ops`."""
    backend = backend_of(ops)
    return backend is not None and not backend.replaced


def _keeps_documents_apart(graph: Builder) -> bool:
    docs = placeholder(Kind("objects"))
    try:
        vectors = graph.floats(graph.child(0, docs))
    except Refusal:
        return False
    return vectors.rows is lower_lengths(graph, docs) and keeps_sequences_apart(graph.nodes)


class _EncoderBuilder(Builder):
    """Also knows the transformer plugins' listeners, well enough to tell which rows they mix."""

    def find_lowering(self, layer: Any) -> Lowering | str:
        forward = forward_of(layer) if type(layer).__call__ is Model.__call__ else None
        name = getattr(forward, "__module__", None), getattr(forward, "__qualname__", None)
        if forward is not None and name in _LISTENERS:
            return Lowering(forward, _LISTENERS[name], frozenset())
        return super().find_lowering(layer)


def _lower_pieces(graph: Builder, docs: Batch) -> Batch:
    """What a transformer has left on each Doc: a sequence of word pieces for each token."""
    pieces_per_token = Value(LENGTHS, lower_lengths(graph, docs))
    return Sequences(
        "ragged", Value(FLOATS, pieces_per_token, (graph.dim("nO"),)), pieces_per_token
    )


def _lower_pooling(graph: Builder, pieces: Batch) -> Batch:
    """The child gets all of a batch's pieces at once, and gives a row for each token."""
    tokens_per_doc = graph.sequences(pieces, "ragged").lengths.rows
    vectors = graph.floats(graph.child(0, pieces))
    is_pooled = isinstance(tokens_per_doc, Value) and vectors.rows is tokens_per_doc
    graph.require(is_pooled, "its child doesn't give a row for each token")
    return Sequences("list", vectors, vectors.rows)  # type: ignore[arg-type]


def _lower_last_layer(graph: Builder, docs: Batch) -> Batch:
    return graph.child(0, _lower_pieces(graph, docs))


_CURATED = "spacy_curated_transformers.models"
# By the names of their forward functions, so that neither plugin has to be imported.
_LISTENERS: dict[tuple[Any, Any], Callable[[Builder, Batch], Batch]] = {
    ("spacy_transformers.layers.listener", "forward"): _lower_pieces,
    ("spacy_transformers.layers.trfs2arrays", "forward"): _lower_pooling,
    (f"{_CURATED}.listeners", "last_transformer_layer_listener_forward"): _lower_last_layer,
    (f"{_CURATED}.pooling", "with_ragged_last_layer_forward"): _lower_pooling,
}
