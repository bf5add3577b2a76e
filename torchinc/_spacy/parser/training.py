"""What spaCy's training loop gets in place of its own model of one step.

The loop, the oracle and the loss stay spaCy's. Its steps are scored on the host, where the states
are. They don't depend on each other's gradients, so one backward pass serves them all.
"""

from collections.abc import Callable, Collection, Sequence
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
from ...kernels.linear import backprop_affine
from ...kernels.maxout import backprop_maxout, fast_maxout
from ...kernels.memory import raising_memory_error
from ...kernels.precision import at_full_precision
from ...model import Model
from .network import Network

_DROPOUT = 0.1  # spaCy's rate for the hidden units, whatever `drop` is.
_state_pieces = at_full_precision(transitions.state_pieces)
_class_scores = at_full_precision(transitions.class_scores)
_backprop_state_pieces = at_full_precision(transitions.backprop_state_pieces)


class _Step(NamedTuple):
    ids: Tensor  # (states, nF)
    pieces: Tensor  # (states, nP, nH)
    hidden: Tensor  # (states, nH), after dropout.
    mask: Tensor | None  # (states, nH)
    d_scores: Tensor  # (states, classes)


class TrainingSteps:
    """Has the members of spaCy's `ParserStepModel` that a greedy `update` uses."""

    def __init__(
        self,
        network: Network,
        backprop_X: Callable,
        lower: Model,
        upper: Model | None,
        unseen_classes: Collection[int],
    ) -> None:
        self._backprop_X, self._lower, self._upper = backprop_X, lower, upper
        self._network = network
        self._host = host = network.on(CPU)
        self._table = transitions.token_table(host.X)
        self._matrix, self._bias = transitions.lower_matrix(host.W, host.pad), host.b.T.contiguous()
        # A copy, as the loss marks classes as seen, which takes effect from the next batch.
        self._unseen = list(unseen_classes)
        self._steps: list[_Step] = []
        self.state2vec = SimpleNamespace(nF=len(host.W))  # For `get_token_ids`.

    @raising_memory_error
    def begin_update(self, states: Sequence[Any]) -> tuple[numpy.ndarray, Callable]:
        """Scores (states, classes), and a callback that takes note of their gradient."""
        ids = HOST.ints(parser_model.ParserStepModel.get_token_ids(self, states) + 1)
        mask = None
        if self._upper is not None:
            shape = len(ids), self._bias.shape[1]
            mask = HOST.tensor(parser_model.NUMPY_OPS.get_dropout_mask(shape, _DROPOUT))
        pieces, hidden, scores = on_one_core(lambda: self._forward(ids, mask))

        def backprop(d_scores: numpy.ndarray) -> None:
            self._steps.append(_Step(ids, pieces, hidden, mask, HOST.tensor(d_scores)))

        return scores.numpy(), backprop

    def _forward(self, ids: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        pieces = _state_pieces(self._table, ids, self._matrix, self._bias)
        # spaCy rectifies a single piece in training, though not in greedy prediction.
        hidden = pieces.amax(1) if len(self._bias) > 1 else pieces[:, 0].relu()
        if mask is not None:
            hidden *= mask
        scores = _class_scores(hidden, self._host.upper_W, self._host.upper_b)
        if self._unseen:
            scores[:, self._unseen] = scores.nan_to_num(torch.inf, torch.inf, -torch.inf).min()
        return pieces, hidden, scores

    @raising_memory_error
    def finish_steps(self, golds: Any) -> None:
        """Add to the gradients of both layers, and pass that of the token vectors on."""
        ids, d_pieces = self._backprop_to_pieces()
        table, matrix, network = self._table, self._matrix, self._network
        device = boundary(self._lower.ops)
        if device.device != CPU:
            ids, d_pieces = moved(ids, device.device), moved(d_pieces, device.device)
            table = transitions.token_table(network.X)
            matrix = transitions.lower_matrix(network.W, network.pad)
        gradients = _backprop_state_pieces(table, ids, matrix, d_pieces)
        dX, *d_params = (device.array(gradient.contiguous()) for gradient in gradients)
        for name, gradient in zip(("W", "pad", "b"), d_params):
            self._lower.inc_grad(name, gradient)
        self._backprop_X(dX)

    def _backprop_to_pieces(self) -> tuple[Tensor, Tensor]:
        """The ids of all steps, and the gradient of their pieces."""
        columns: Any = (None if each[0] is None else torch.cat(each) for each in zip(*self._steps))
        ids, pieces, hidden, mask, d_hidden = columns
        self._steps.clear()
        d_hidden[:, self._unseen] = 0
        if self._upper is not None and self._host.upper_W is not None:
            d_hidden, dW, db = backprop_affine(d_hidden, hidden, self._host.upper_W, 0)
            self._upper.inc_grad("W", HOST.array(dW))
            self._upper.inc_grad("b", HOST.array(db))
            d_hidden *= mask
        if pieces.shape[1] == 1:
            return ids, d_hidden[:, None] * (pieces >= 0)
        _, which = fast_maxout(pieces.mT)
        return ids, backprop_maxout(d_hidden, which.long(), pieces.shape[1]).mT

    def clear_memory(self) -> None:
        vars(self).clear()
