"""Layers that stand in for the plugins' while a listening component is traced.

Whichever plugin it is, and wherever the transformer runs, the graph takes each token's pieces.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from spacy.tokens import Doc
from torch import Tensor

from ...._graph import FLOATS, LENGTHS, Batch, Operation, Sequences, Tracer, Value, traced_as
from ....export import ExportError
from ....layers import noop, reduce_first, reduce_last, reduce_max, reduce_mean, reduce_sum
from ....model import Model
from ....model._observers import forward_of
from ...layers import trace_lengths
from .base import Transformer, forward_name
from .curated import MODELS
from .hugging_face import HuggingFaceTransformer

_POOLINGS = {
    id(forward_of(build())): build
    for build in (reduce_mean, reduce_max, reduce_sum, reduce_first, reduce_last)
}
_HUGGING_FACE = "spacy_transformers.layers"
# All that comes before spacy-transformers' pooling.
_BEFORE_POOLING = (
    HuggingFaceTransformer.forward,
    f"{_HUGGING_FACE}.listener.forward",
    f"{_HUGGING_FACE}.split_trf.forward",
)
_SAMPLE_PIECES = 2  # For each token.


def stand_in_for(layer: Model, transformer: Transformer | None) -> Model | None:
    """transformer: the one that the layer's component reads. None for a layer of no plugin's."""
    name = forward_name(layer).removeprefix(f"{MODELS}.listeners.")
    if name in _BEFORE_POOLING:
        return noop()
    if name == "wrapped_transformer_and_listener_forward":
        return stand_in_for(layer.layers[1], transformer)
    if name == f"{_HUGGING_FACE}.trfs2arrays.forward":
        return _listener(transformer, layer.layers[0])
    if name == "last_transformer_layer_listener_forward":
        return _listener(transformer, layer.layers[0].layers[0])
    if name == "scalar_weighting_listener_forward":
        return _listener(transformer, layer.layers[1].layers[0], weighting=layer.layers[0])
    if name == "transformer_layers_listener_forward":
        raise ExportError("It has a TransformerLayersListener, which gives a list of layers.")
    return None


def _listener(transformer: Transformer | None, pooling: Model, weighting: Any = None) -> Model:
    if (build := _POOLINGS.get(id(forward_of(pooling)))) is None:
        raise ExportError(f"Its pooling, '{pooling.name}', is not one of the `reduce_` layers.")
    if transformer is None:
        raise ExportError("It listens to a transformer that isn't exported.")
    weights = None if weighting is None else _layer_weights(weighting, transformer.layers)
    attrs = {"weighs": weights is not None, "allows_no_pieces": transformer.allows_no_pieces}
    options: Any = {"layers": [build()], "attrs": attrs, "params": {"weights": weights}}
    return Model("pieces", _only_traced, dims={"nO": transformer.width}, **options)


def _layer_weights(weighting: Model, layers: int) -> Any:
    """The module is linear, so each layer's weight is its result for that layer alone."""
    module = weighting.shims[0]._model if weighting.shims else None
    if type(module).__module__ != "curated_transformers.models.scalar_weight":
        raise ExportError(f"Its `weighting`, '{weighting.name}', is not the plugin's own.")
    if layers != len(module.layer_weights):  # type: ignore[union-attr]
        raise ExportError("It weighs all layers, but its transformer has no all_layer_outputs.")
    with torch.no_grad():
        return module.eval()(torch.eye(layers)[None, :, :, None]).flatten().numpy()  # type: ignore[union-attr]


def _only_traced(*arguments: Any, **options: Any) -> NoReturn:
    raise NotImplementedError


# The loader supplies these inputs. Here they only have to give something to trace with.


def _sample_counts(docs: Sequence[Doc], allows_no_pieces: bool) -> Tensor:
    return torch.full((sum(map(len, docs)),), _SAMPLE_PIECES)


def _sample_pieces(docs: Sequence[Doc], width: int, allows_no_pieces: bool) -> Tensor:
    return torch.zeros(sum(map(len, docs)) * _SAMPLE_PIECES, width)


def _weigh(X: Tensor, weights: Tensor) -> Tensor:
    """(pieces, layers * width), (layers,) -> (pieces, width)"""
    return (X.unflatten(1, (weights.shape[0], -1)) * weights[:, None]).sum(1)


_COUNTS = Operation("piece_counts", _sample_counts)
_PIECES, _LAYERS = Operation("pieces", _sample_pieces), Operation("piece_layers", _sample_pieces)
_WEIGH = Operation("weigh_layers", _weigh, is_rowwise=True)


@traced_as(_only_traced)
def _trace(g: Tracer, docs: Batch) -> Batch:
    lengths, width = trace_lengths(g, docs), g.dim("nO")
    options = {"allows_no_pieces": g.attr("allows_no_pieces")}
    (counts,) = g.add(_COUNTS, [docs], Value(LENGTHS, lengths), **options)
    weights = g.param("weights", 1) if g.attr("weighs") else None
    reader, size = (_PIECES, width) if weights is None else (_LAYERS, weights.width * width)
    (pieces,) = g.add(reader, [docs], Value(FLOATS, counts, (size,)), width=size, **options)
    if weights is not None:
        pieces = g.add_rows(_WEIGH, pieces, weights, width=width)
    return Sequences("list", g.child(0, Sequences("ragged", pieces, counts)), lengths)
