"""The parser's scoring network as ONNX nodes, traced from `kernels.transitions.score_states`.

It goes inside a loop that is written by hand, which torch's exporter can't add to. So its few
operators are translated here.
"""

from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor, fx

from ..._arrays.bridge import as_tensor
from ...kernels import transitions
from ..parser.network import WEIGHTS
from .builder import OnnxBuilder

# By the name of torch's function or method. The arguments are torch's, after the builder.
_TRANSLATIONS: dict[str, Callable[..., str]] = {
    "embedding": lambda op, table, ids: op.Gather(table, ids),
    "flatten": lambda op, X, axis: op.Flatten(X, axis=axis),
    "linear": lambda op, X, W, b: op.Gemm(X, W.T, b),
    "view": lambda op, X, *shape: op.Reshape(X, shape),
    "amax": lambda op, X, axis: op.ReduceMax(X, [axis], keepdims=0),
    "add": lambda op, X, Y: op.Add(X, Y),
}


class OnnxScorer:
    def __init__(self, op: OnnxBuilder, vectors: str, model: Any) -> None:
        """vectors: (tokens, nI), from the model's encoder."""
        places = WEIGHTS[bool(model.attrs["has_upper"])]
        W, pad, b, *upper = (as_tensor(model.layers[i].get_param(n)).cpu() for i, n, *_ in places)
        self.features, units, _, width = W.shape
        upper_W, upper_b = upper or (None, W.new_zeros(units))
        self._bias = upper_b.clone()
        transitions.rank_unseen_last_(self._bias, list(model.attrs["unseen_classes"]))
        weights = transitions.lower_matrix(W, pad), b.T, upper_W

        def scores(table: Tensor, ids: Tensor, biases: Tensor) -> Tensor:
            return transitions.score_states(table, ids, *weights, biases)[2]

        self._traced = fx.symbolic_trace(scores)
        # The token table has the missing token's row, and then the vectors, padded to its width.
        missing = transitions.token_table(torch.empty(0, width)).numpy()
        padded = op.Pad(vectors, [0, 0, 0, missing.shape[1] - width])
        self._table = op.Concat(missing, padded, axis=0)

    def biases(self, valid: numpy.ndarray) -> numpy.ndarray:
        """(rows, classes): the upper layer's bias, or minus infinity for an invalid class."""
        return numpy.where(valid, self._bias.numpy(), numpy.float32(-numpy.inf))

    def best_moves(self, op: OnnxBuilder, ids: str, biases: str) -> tuple[str, str]:
        """(states, nF), with tokens numbered from 1, and (states, classes) -> the best classes,
        (states,), and all the scores, (states, classes)."""
        scores = _translate(op, self._traced, self._table, ids, biases)
        return op.ArgMax(scores, axis=1, keepdims=0), scores


def _translate(op: OnnxBuilder, traced: fx.GraphModule, *inputs: str) -> str:
    """Add a traced function's nodes, and give the name of its output."""
    *nodes, output = traced.graph.nodes
    values: dict[fx.Node, Any] = dict(zip(nodes, inputs))
    for node in nodes[len(inputs) :]:
        if node.op == "get_attr":
            values[node] = getattr(traced, node.target).numpy()
        else:
            name = getattr(node.target, "__name__", node.target)
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = _TRANSLATIONS[name](op, *args, **kwargs)
    return values[output.args[0]]
