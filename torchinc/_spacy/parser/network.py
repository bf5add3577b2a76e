"""Reading a parser's weights, and choosing moves with them."""

from typing import NamedTuple

import numpy
import torch
from torch import Tensor

from ..._arrays.bridge import as_tensor
from ..._arrays.dtypes import moved
from ..._arrays.host import CPU
from ...kernels import transitions, tuning
from ...kernels.cores import on_one_core
from ...kernels.precision import at_full_precision, narrows_cpu_products
from ...model import Model

_score_at_full_precision = at_full_precision(transitions.score_states)


class NotFinite(Exception):
    """A score is NaN or +inf. Which move spaCy then takes depends on the order of its loops."""


def read_weights(model: Model) -> list[Tensor]:
    """A transition model's lower W, pad and b, and its upper W and b if it has an upper layer."""
    _, lower, upper = model.layers
    params = [lower.get_param(name) for name in ("W", "pad", "b")]
    if model.attrs["has_upper"]:
        params += upper.get_param("W"), upper.get_param("b")
    return list(map(as_tensor, params))


class EncodedBatch(NamedTuple):
    """A batch's token vectors, and the weights that score its states, in spaCy's shapes.

    spaCy keeps the upper layer on the host, wherever the rest is.
    """

    X: Tensor  # (tokens, nI)
    W: Tensor  # (nF, nH, nP, nI)
    pad: Tensor  # (1, nF, nH, nP)
    b: Tensor  # (nH, nP)
    upper_W: Tensor | None = None  # (classes, nH)
    upper_b: Tensor | None = None  # (classes,)

    def to(self, device: torch.device) -> "EncodedBatch":
        """The tensors that are on another device move in a single copy."""
        to_move = {
            name: tensor
            for name, tensor in zip(self._fields, self)
            if tensor is not None and tensor.device != device
        }
        if not to_move:
            return self
        packed = moved(torch.cat([tensor.flatten() for tensor in to_move.values()]), device)
        parts = packed.split([tensor.numel() for tensor in to_move.values()])
        return self._replace(**{n: part.view(to_move[n].shape) for n, part in zip(to_move, parts)})


class MoveScorer:
    """Picks the moves for states that are described on the host. Tokens are numbered from 1."""

    def __init__(self, batch: EncodedBatch, unseen_count: int) -> None:
        """The last `unseen_count` classes have never been right in training, and rank last."""
        X, W, pad, lower_b, upper_W, upper_b = batch
        self.features, self.device = W.shape[0], X.device
        if unseen_count:
            upper_b = W.new_zeros(W.shape[1]) if upper_b is None else upper_b.clone()
            transitions.rank_unseen_last_(upper_b, slice(-unseen_count, None))
        self._is_short = (
            X.is_cpu and X.shape[0] <= tuning.SENTENCE_ROWS and not narrows_cpu_products()
        )
        if self._is_short:
            self._table, matrix = on_one_core(transitions.fast_token_table, X, W, pad), None
        else:
            self._table, matrix = transitions.token_table(X), transitions.lower_matrix(W, pad)
        self._weights = matrix, lower_b.T.contiguous(), upper_W, upper_b

    def best_moves(self, ids: numpy.ndarray, valid: numpy.ndarray) -> numpy.ndarray:
        """(states, nF), (states, classes) -> (states,). Where no class is valid, it gives any."""
        states = torch.from_numpy(ids), torch.from_numpy(valid)
        if self.device != CPU:
            on_device = (moved(tensor, self.device) for tensor in states)
            best = moved(
                self._best_in_chunks(*on_device, size=tuning.STATES_AT_ONCE_ON_DEVICE), CPU
            )
        elif self._is_short or len(ids) < tuning.STATES_WORTH_THREADS:
            best = on_one_core(self._best, *states)
        else:
            best = self._best_in_chunks(*states, size=tuning.STATES_AT_ONCE_ON_HOST)
        classes = best.numpy()
        if -1 in classes:
            raise NotFinite
        return classes

    def _best_in_chunks(self, *states: Tensor, size: int) -> Tensor:
        return torch.cat(list(map(self._best, *(each.split(size) for each in states))))

    def _best(self, ids: Tensor, valid: Tensor) -> Tensor:
        score = transitions.score_states if self._is_short else _score_at_full_precision
        return transitions.best_valid(score(self._table, ids, *self._weights)[2], valid)
