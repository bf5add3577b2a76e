"""A transition model's two layers as ONNX nodes, in `kernels.transitions`' layout."""

from typing import Any

import numpy

from ..._arrays.bridge import as_tensor, to_numpy
from ...kernels.transitions import lower_matrix
from .nodes import Nodes

# Below any score, and above the minus infinity of an invalid class.
_UNSEEN = -1e30


class Scorer:
    def __init__(self, op: Nodes, vectors: str, model: Any) -> None:
        """vectors: (tokens, nI), from the model's encoder."""
        _, lower, upper = model.layers
        W, pad, b = (as_tensor(lower.get_param(name)).cpu() for name in ("W", "pad", "b"))
        self.features, self._units, self._pieces, width = W.shape
        self._lower = lower_matrix(W, pad).numpy().T, b.T.flatten().numpy()
        self._upper = to_numpy(upper.get_param("W")).T if model.attrs["has_upper"] else None
        self._bias = numpy.zeros(self._units, "f")
        if self._upper is not None:
            self._bias = to_numpy(upper.get_param("b")).copy()
        self._bias[list(model.attrs["unseen_classes"])] = _UNSEEN
        # Row 0 is the missing token, and the last column marks it.
        missing = numpy.eye(1, width + 1, width, dtype="f")
        self._table = op.Concat(missing, op.Pad(vectors, [0, 0, 0, 1]), axis=0)

    def offsets(self, valid: numpy.ndarray) -> numpy.ndarray:
        """(situations, classes): what to add to the scores, which rules out invalid classes."""
        return numpy.where(valid, self._bias, numpy.float32(-numpy.inf))

    def best(self, op: Nodes, ids: str, offsets: str) -> str:
        """(states, nF), with tokens numbered from 1, and (states, classes) -> (states,)"""
        pieces = op.Gemm(op.Flatten(op.Gather(self._table, ids)), *self._lower)
        hidden = op.ReduceMax(op.Reshape(pieces, [-1, self._pieces, self._units]), [1], keepdims=0)
        scores = (
            op.Add(hidden, offsets)
            if self._upper is None
            else op.Gemm(hidden, self._upper, offsets)
        )
        return op.ArgMax(scores, axis=1, keepdims=0)
