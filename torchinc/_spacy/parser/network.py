"""A parser's two layers and a batch's token vectors, as tensors on one device."""

from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from ..._arrays.bridge import as_tensor
from ..._arrays.dtypes import moved
from ..._arrays.host import CPU
from ...backends._boundary import boundary
from ...kernels import transitions, tuning
from ...kernels.cores import on_one_core
from ...kernels.precision import at_full_precision, narrows_cpu_products
from ...model import Model

_best_moves = at_full_precision(transitions.best_moves)


class NotFinite(Exception):
    """A score is NaN or +inf. Which move spaCy then takes depends on the order of its loops."""


class Network(NamedTuple):
    """In spaCy's shapes. spaCy keeps the upper layer on the host, wherever the rest is."""

    X: Tensor  # (tokens, nI)
    W: Tensor  # (nF, nH, nP, nI)
    pad: Tensor  # (1, nF, nH, nP)
    b: Tensor  # (nH, nP)
    upper_W: Tensor | None = None  # (classes, nH)
    upper_b: Tensor | None = None  # (classes,)

    @classmethod
    def read(cls, X: Any, lower: Model, upper: Model | None) -> "Network":
        params = [lower.get_param(name) for name in ("W", "pad", "b")]
        params += [] if upper is None else [upper.get_param("W"), upper.get_param("b")]
        return cls(boundary(lower.ops).tensor(X).float(), *map(as_tensor, params))

    def on(self, device: torch.device) -> "Network":
        """Whatever is elsewhere crosses in a single copy."""
        away = {
            name: tensor
            for name, tensor in zip(self._fields, self)
            if tensor is not None and tensor.device != device
        }
        if not away:
            return self
        packed = moved(torch.cat([tensor.flatten() for tensor in away.values()]), device)
        parts = packed.split([tensor.numel() for tensor in away.values()])
        return self._replace(**{n: part.view(away[n].shape) for n, part in zip(away, parts)})


class Scorer:
    """Picks the moves for states that are described on the host. Tokens are numbered from 1."""

    def __init__(self, network: Network, seen_classes: int) -> None:
        """Classes from `seen_classes` on have never been right in training, and rank last."""
        self.features, self.device = network.W.shape[0], network.X.device
        X, W, pad, lower_b, upper_W, upper_b = network
        if upper_b is None:
            lower_b = _ruled_out_from(seen_classes, lower_b)
        else:
            upper_b = _ruled_out_from(seen_classes, upper_b)
        self._is_short = (
            X.is_cpu and X.shape[0] <= tuning.SENTENCE_ROWS and not narrows_cpu_products()
        )
        if self._is_short:
            self._table = on_one_core(transitions.feature_products, X, W, pad)
            self._weights: tuple = lower_b, upper_W, upper_b
        else:
            self._table, matrix = transitions.token_table(X), transitions.lower_matrix(W, pad)
            self._weights = matrix, lower_b.T.contiguous(), upper_W, upper_b

    def best_moves(self, ids: numpy.ndarray, valid: numpy.ndarray) -> numpy.ndarray:
        """(states, nF), (states, classes) -> (states,). Where no class is valid, it gives any."""
        best = self._best_or_negative(ids, valid)
        if -1 in best:
            raise NotFinite
        return best

    def _best_or_negative(self, ids: numpy.ndarray, valid: numpy.ndarray) -> numpy.ndarray:
        if self._is_short:
            rows = torch.from_numpy(ids * self.features + numpy.arange(self.features))
            arguments = self._table, rows, torch.from_numpy(valid), *self._weights
            return on_one_core(transitions.fast_best_moves, *arguments).numpy()
        states = torch.from_numpy(ids), torch.from_numpy(valid)
        if self.device != CPU:
            on_device = (moved(tensor, self.device) for tensor in states)
            return moved(
                self._in_parts(*on_device, size=tuning.STATES_AT_ONCE_ON_DEVICE), CPU
            ).numpy()
        if len(ids) < tuning.STATES_WORTH_THREADS:
            return on_one_core(self._at_once, *states).numpy()
        return self._in_parts(*states, size=tuning.STATES_AT_ONCE_ON_HOST).numpy()

    def _in_parts(self, *states: Tensor, size: int) -> Tensor:
        return torch.cat(list(map(self._at_once, *(each.split(size) for each in states))))

    def _at_once(self, ids: Tensor, valid: Tensor) -> Tensor:
        return _best_moves(self._table, ids, valid, *self._weights)


def _ruled_out_from(first: int, bias: Tensor) -> Tensor:
    if first < bias.shape[0]:
        bias = bias.clone()
        bias[first:] = -torch.inf
    return bias
