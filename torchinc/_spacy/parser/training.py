"""The step model that spaCy's training loop gets in place of its own.

The loop, the oracle and the loss stay spaCy's. Its steps are scored on the host, where the states
are. They don't depend on each other's gradients, so one backward pass serves them all.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy
import torch
from spacy.ml import parser_model
from torch import Tensor

from ..._arrays.dtypes import moved
from ..._arrays.host import CPU
from ...backends._boundary import HOST, boundary
from ...kernels import transitions
from ...kernels.cores import on_one_core
from ...kernels.memory import raising_memory_error
from ...kernels.precision import at_full_precision
from ...model import Model
from .network import EncodedBatch

_DROPOUT = 0.1  # spaCy's rate for the hidden units, whatever `drop` is.
_score_states = at_full_precision(transitions.score_states)
_backprop_lower_layer = at_full_precision(transitions.backprop_lower_layer)


class _SavedStep(NamedTuple):
    """What the backward pass needs of one step."""

    ids: Tensor  # (states, nF)
    pieces: Tensor  # (states, nP, nH)
    hidden: Tensor  # (states, nH), after dropout.
    mask: Tensor | None  # (states, nH)
    d_scores: Tensor  # (states, classes)


class TrainingSteps:
    """Has the members of spaCy's `ParserStepModel` that a greedy `update` uses."""

    def __init__(self, model: Model, batch: EncodedBatch, backprop_X: Callable) -> None:
        _, self._lower, self._upper = model.layers
        self._batch, self._backprop_X = batch, backprop_X
        self._host = host = batch.to(CPU)
        self._table = transitions.token_table(host.X)
        self._matrix, self._bias = transitions.lower_matrix(host.W, host.pad), host.b.T.contiguous()
        # A copy, as the loss marks classes as seen, which takes effect from the next batch.
        self._unseen = list(model.attrs["unseen_classes"] or ())
        self._steps: list[_SavedStep] = []
        self.state2vec = SimpleNamespace(nF=host.pad.shape[1])  # For `get_token_ids`.

    @raising_memory_error
    def begin_update(self, states: Sequence[Any]) -> tuple[numpy.ndarray, Callable]:
        """Scores (states, classes), and a callback that saves their gradient for later."""
        ids = HOST.ints(parser_model.ParserStepModel.get_token_ids(self, states) + 1)
        mask = None
        if self._host.upper_W is not None:
            shape = len(ids), self._bias.shape[1]
            mask = HOST.tensor(parser_model.NUMPY_OPS.get_dropout_mask(shape, _DROPOUT))
        pieces, hidden, scores = on_one_core(self._forward, ids, mask)

        def backprop(d_scores: numpy.ndarray) -> None:
            self._steps.append(_SavedStep(ids, pieces, hidden, mask, HOST.tensor(d_scores)))

        return scores.numpy(), backprop

    def _forward(self, ids: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        weights = self._matrix, self._bias, self._host.upper_W, self._host.upper_b
        pieces, hidden, scores = _score_states(self._table, ids, *weights, mask, is_train=True)
        if self._unseen:
            transitions.lower_unseen_scores_(scores, self._unseen)
        return pieces, hidden, scores

    @raising_memory_error
    def finish_steps(self, golds: Any) -> None:
        """Add to the gradients of both layers, and backpropagate into the encoder."""
        ids, d_pieces = self._backprop_to_pieces()
        table, matrix, batch = self._table, self._matrix, self._batch
        backend = boundary(self._lower.ops)
        if backend.device != CPU:
            ids, d_pieces = moved(ids, backend.device), moved(d_pieces, backend.device)
            table = transitions.token_table(batch.X)
            matrix = transitions.lower_matrix(batch.W, batch.pad)
        gradients = _backprop_lower_layer(table, ids, matrix, d_pieces)
        dX, *d_params = (backend.array(gradient.contiguous()) for gradient in gradients)
        for name, gradient in zip(("W", "pad", "b"), d_params):
            self._lower.inc_grad(name, gradient)
        self._backprop_X(dX)

    def _backprop_to_pieces(self) -> tuple[Tensor, Tensor]:
        """The ids of all steps, and the gradient of their pieces."""
        columns: Any = (None if each[0] is None else torch.cat(each) for each in zip(*self._steps))
        ids, pieces, hidden, mask, d_scores = columns
        self._steps.clear()
        d_scores[:, self._unseen] = 0
        d_pieces, *d_params = transitions.backprop_upper_layer(
            d_scores, pieces, hidden, self._host.upper_W, mask
        )
        for name, gradient in zip(("W", "b"), d_params):
            self._upper.inc_grad(name, HOST.array(gradient))
        return ids, d_pieces

    def clear_memory(self) -> None:
        vars(self).clear()
