"""spaCy's compiled loop, on documents that are already encoded.

For a few states it is faster than any batched step. spaCy reaches it through a step model and
several calls of `Ops`, which for a sentence cost as much as the loop. The classes here have only
what `Parser.greedy_parse` reads.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy
from spacy.ml.parser_model import precompute_hiddens
from spacy.pipeline.transition_parser import Parser

from ..._arrays.host import CPU
from ...backends import NumpyOps
from ...kernels.modes import inference_mode
from ...kernels.transitions import token_products
from ...model import Model
from .network import EncodedBatch

_UNUSED = {"update_with_oracle_cut_size": 0, "min_action_freq": 0, "learn_tokens": False}


def parse(component: Any, docs: Sequence[Any], encoded: EncodedBatch) -> list[Any]:
    """A final state for each document."""
    steps = _StepModel(component.model, encoded.to(CPU), component.moves.n_moves)
    return _Loop(component.vocab, steps, moves=component.moves, **_UNUSED).greedy_parse(docs)


class _Loop(Parser):
    """The component has already added its labels and sized its model."""

    def set_output(self, classes: int) -> None:
        pass

    def _ensure_labels_are_added(self, docs: Any) -> None:
        pass


class _LowerLayer:
    """Its only parameter that spaCy asks for is "b", and its only dimension "nP"."""

    ops = None

    def __init__(self, encoded: EncodedBatch) -> None:
        X, W, pad, b = encoded[:4]
        with inference_mode():
            self._products, self._b = token_products(X, W, pad).numpy(), b.contiguous().numpy()

    def __call__(self, *_: Any) -> tuple[numpy.ndarray, None]:
        return self._products, None

    def get_param(self, _: str) -> numpy.ndarray:
        return self._b

    def get_dim(self, _: str) -> int:
        return self._products.shape[3]

    def has_dim(self, _: str) -> bool:
        return True


@lru_cache(maxsize=32)
def _class_mask(classes: int, unseen: frozenset[int]) -> numpy.ndarray:
    mask = numpy.ones(classes, "float32")
    mask[list(unseen)] = 0
    return mask


class _StepModel:
    """It is also the model that gives it, with no layers and no dropout."""

    ops, layers, _attrs = SimpleNamespace(cblas=cache(NumpyOps().cblas)), (), frozenset[str]()

    def __init__(self, model: Model, encoded: EncodedBatch, classes: int) -> None:
        self.tokvecs, self.state2vec = encoded.X, precompute_hiddens(0, None, _LowerLayer(encoded))
        self.vec2scores = None if encoded.upper_W is None else model.layers[2]
        self._class_mask = _class_mask(classes, frozenset(model.attrs["unseen_classes"] or ()))

    def predict(self, docs: Any) -> "_StepModel":
        return self

    def clear_memory(self) -> None:
        pass
