"""Reading a parser's weights, and choosing moves with them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from ..._arrays.dtypes import moved
from ..._arrays.host import CPU
from ...kernels import transitions, tuning
from ...kernels.cores import on_one_core
from ...kernels.precision import at_full_precision, narrows_cpu_products
from ...model import Model
from ...model._views import float32_params

_LOWER = [(1, "W", None, 2), (1, "pad", None, None), (1, "b", None, None)]
_UPPER = [(2, name, None, None) for name in ("W", "b")]
WEIGHTS = {False: _LOWER, True: _LOWER + _UPPER}  # By `has_upper`: each one's layer and name.


class NotFinite(Exception):
    """A score is NaN or +inf. Which move spaCy then takes depends on the order of its loops."""


def read_weights(model: Model) -> Any:
    """A transition model's `WEIGHTS`, or None unless all are float32."""
    return float32_params(model.layers, WEIGHTS[bool(model.attrs["has_upper"])])


class EncodedBatch(NamedTuple):
    """A batch's token vectors, and the weights that score its states.

    spaCy keeps the upper layer on the host, wherever the rest is.
    """

    X: Tensor  # (tokens, nI)
    W: Tensor  # (nF * nH * nP, nI)
    pad: Tensor  # (1, nF, nH, nP)
    b: Tensor  # (nH, nP)
    upper_W: Tensor | None = None  # (classes, nH)
    upper_b: Tensor | None = None  # (classes,)

    def to(self, device: torch.device) -> "EncodedBatch":
        """The tensors that are on another device move in a single copy."""
        if device == CPU and self.X.is_cpu and (self.upper_W is None or self.upper_W.is_cpu):
            return self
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


def _scores(*arguments: Any) -> Tensor:
    return transitions.score_states(*arguments)[2]


class MoveScorer:
    """Picks the moves for states that are described on the host. Tokens are numbered from 1."""

    _score: Callable[..., Tensor]
    _weights: tuple[Any, ...]
    _feature_numbers: numpy.ndarray | None = None  # If the table has a row for each feature.

    def __init__(self, batch: EncodedBatch, unseen_count: int) -> None:
        """The last `unseen_count` classes have never been right in training, and rank last."""
        X, W, pad, lower_b, upper_W, upper_b = batch
        _, self.features, width, pieces = pad.shape
        self.device, tokens = X.device, X.shape[0]
        if unseen_count:
            upper_b = W.new_zeros(width) if upper_b is None else upper_b.clone()
            transitions.rank_unseen_last_(upper_b, slice(-unseen_count, None))
        is_exact = X.is_cpu and not narrows_cpu_products()
        if is_exact and tokens <= tuning.MAX_TOKENS_TO_MULTIPLY_AHEAD:
            products = numpy.empty((1 + tokens, self.features, width, pieces), "float32")
            transitions.token_products_(products, X, W, pad.numpy())
            self._table = torch.from_numpy(products.reshape(-1, width * pieces))
            self._score, self._feature_numbers = (
                transitions.fast_scores,
                numpy.arange(self.features),
            )
            self._weights = lower_b.flatten(), pieces, upper_W, upper_b
        else:
            self._table, matrix = transitions.token_table(X), transitions.lower_matrix(W, pad)
            self._score = _scores if is_exact else at_full_precision(_scores)
            self._weights = matrix, lower_b.T.contiguous(), upper_W, upper_b

    def best_moves(self, ids: numpy.ndarray, valid: numpy.ndarray) -> numpy.ndarray:
        """(states, nF), (states, classes) -> (states,): a class, or -1 where none is valid."""
        if self._feature_numbers is not None:
            ids = ids * self.features + self._feature_numbers
        states = torch.from_numpy(ids), torch.from_numpy(valid)
        if self.device != CPU:
            on_device = (moved(tensor, self.device) for tensor in states)
            best = moved(
                self._best_in_chunks(*on_device, size=tuning.STATES_AT_ONCE_ON_DEVICE), CPU
            )
        elif len(ids) < tuning.STATES_WORTH_THREADS:
            best = on_one_core(self._best, *states)
        else:
            best = self._best_in_chunks(*states, size=tuning.STATES_AT_ONCE_ON_HOST)
        classes = best.numpy()
        if -1 in classes.tolist() and valid[classes < 0].any():
            raise NotFinite
        return classes

    def _best_in_chunks(self, *states: Tensor, size: int) -> Tensor:
        return torch.cat(list(map(self._best, *(each.split(size) for each in states))))

    def _best(self, ids: Tensor, valid: Tensor) -> Tensor:
        return transitions.fast_best_valid(self._score(self._table, ids, *self._weights), valid)
