"""spaCy's compiled loop, on documents that are already encoded.

For a few states it is faster than any batched step. spaCy reaches it through a step model and
several calls of `Ops`, which for a sentence cost as much as the loop. The classes here have only
what `Parser.greedy_parse` reads, and serve one short batch after another.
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
from ...kernels.transitions import token_products_
from ...kernels.tuning import SENTENCE_ROWS
from ...model import Model
from .network import EncodedBatch

IDLE = "_idle_loops"  # A component's slot, for a list from which one thread can take its loop.
_UNUSED = {"update_with_oracle_cut_size": 0, "min_action_freq": 0, "learn_tokens": False}


def parse(component: Any, docs: Sequence[Any], encoded: EncodedBatch) -> list[Any]:
    """A final state for each document."""
    encoded, moves = encoded.to(CPU), component.moves
    shape = (1 + max(encoded.X.shape[0], SENTENCE_ROWS), *encoded.pad.shape[1:])
    try:
        loop = getattr(component, IDLE).pop()
    except (AttributeError, IndexError):
        loop = None
    if loop is None or loop.moves is not moves or loop.model.products.shape != shape:
        loop = _Loop(component.vocab, _StepModel(shape), moves=moves, **_UNUSED)
    loop.model.load(component.model, encoded, moves.n_moves)
    states = loop.greedy_parse(docs)
    if shape[0] == 1 + SENTENCE_ROWS:
        setattr(component, IDLE, [loop])
    return states


class _Loop(Parser):
    """The component has already added its labels and sized its model."""

    def set_output(self, classes: int) -> None:
        pass

    def _ensure_labels_are_added(self, docs: Any) -> None:
        pass


class _LowerLayer:
    """Its only parameter that spaCy asks for is "b", and its only dimension "nP"."""

    ops = None

    def __init__(self, products: numpy.ndarray, b: numpy.ndarray) -> None:
        self._products, self._b = products, b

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
    tokvecs = numpy.empty((0, 0))  # spaCy reads its width, and doesn't use that.

    def __init__(self, shape: tuple[int, ...]) -> None:
        """shape: (1 + tokens, nF, nH, nP), for the most tokens that it can take."""
        self.products, self._b = numpy.empty(shape, "float32"), numpy.empty(shape[2:], "float32")
        self.state2vec = precompute_hiddens(0, None, _LowerLayer(self.products, self._b))
        # The last `pad` and `b`, and arrays on their memory, which are slow to make.
        self._views: tuple = None, None

    def load(self, model: Model, encoded: EncodedBatch, classes: int) -> None:
        """Write over all that the last batch and its weights have left."""
        X, W, pad, b, upper_W, _ = encoded
        if pad is not self._views[0] or b is not self._views[1]:
            self._views = pad, b, pad.numpy(), b.numpy()
        token_products_(self.products, X, W, self._views[2])
        self._b[:] = self._views[3]
        self.vec2scores = None if upper_W is None else model.layers[2]
        self._class_mask = _class_mask(classes, frozenset(model.attrs["unseen_classes"] or ()))

    def predict(self, docs: Any) -> "_StepModel":
        return self

    def clear_memory(self) -> None:
        self.vec2scores = None
