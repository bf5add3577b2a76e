"""A rowwise subgraph, rewritten for a few rows on a CPU.

A sentence's cost is the number of operators that it calls, and of the checks around them. So the
caller settles threads and precision once, and the nodes here call torch directly.
"""

from torch import Tensor

from ..kernels.linear import affine
from ..kernels.windows import pad_rows, whole_windows
from .ir import Graph, Node, Operation, Value
from .operations import AFFINE, CONVOLUTION


def _convolution(X: Tensor, W: Tensor, b: Tensor, window: int) -> Tensor:
    return affine(whole_windows(X, window), W, b)


_PAD = Operation("pad", lambda X, rows: pad_rows(X, rows, rows))
_TRIM = Operation("trim", lambda X, rows: X[rows:-rows])
_UNCHECKED_AFFINE = Operation("affine", affine)
_WHOLE_WINDOWS = Operation("convolution_without_padding", _convolution)


def for_few_rows(graph: Graph, margin: int) -> Graph:
    """margin: how many rows at either end of each output nobody reads. They may become zeros.

    A window normally pads its input with rows of zeros. If the margin is as wide as all the windows
    together, none is padded. Each then gives fewer rows, which leaves less for later nodes to do.
    """
    nodes: list[Node] = []
    trimmed = dict.fromkeys(graph.inputs, 0)  # How many rows each value lacks at either end.
    batch_dim = graph.inputs[0].batch_dim
    may_trim = sum(node.reach for node in graph.nodes) <= margin

    def fitted(value: Value, lacking: int) -> Value:
        surplus = lacking - trimmed[value]
        if value.batch_dim != batch_dim or not surplus:
            return value
        result = Value(value.dtype, value.batch_dim, value.shape)
        nodes.append(
            Node(_TRIM if surplus > 0 else _PAD, (value,), (result,), {"rows": abs(surplus)})
        )
        return result

    for node in graph.nodes:
        lacking = max(trimmed[value] for value in node.inputs)
        if node.operation is CONVOLUTION:
            lacking += node.reach if may_trim else 0
            X = fitted(node.inputs[0], lacking - node.reach)
            node = node._replace(operation=_WHOLE_WINDOWS, inputs=(X, *node.inputs[1:]))
        elif node.operation is AFFINE:
            node = node._replace(operation=_UNCHECKED_AFFINE)
        else:
            node = node._replace(inputs=tuple([fitted(value, lacking) for value in node.inputs]))
        nodes.append(node)
        trimmed.update(dict.fromkeys(node.outputs, lacking))
    outputs = tuple([fitted(value, 0) for value in graph.outputs])
    return Graph(graph.inputs, tuple(nodes), outputs)
