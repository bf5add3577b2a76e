"""Rowwise nodes, rewritten for a few rows on a CPU.

A sentence's cost is the number of operators that it calls, and of the checks around them. So the
caller settles threads and precision once, and the nodes here call torch directly.
"""

import math
from operator import itemgetter

import torch.nn.functional as F

from ..kernels import tuning
from ..kernels.windows import pad_rows, whole_windows
from .ir import FLOATS, Graph, Node, Operation, Value
from .operations import AFFINE, CONVOLUTION

_PAD = Operation("pad", pad_rows)
_UNCHECKED_AFFINE = Operation("affine", F.linear)
_WHOLE_WINDOWS = Operation("windows_without_padding", whole_windows)


def most_rows(graph: Graph) -> int:
    """With more rows than this, threads or chunks pay for their checks."""
    products = 1
    for node in graph.nodes:  # A table of which only some rows are read takes no floats.
        if any(value.dtype == FLOATS and value.batch_dim is not None for value in node.inputs):
            products += sum(math.prod(v.shape) for v in node.inputs if v.batch_dim is None)
    return min(tuning.SENTENCE_ROWS, tuning.SENTENCE_PRODUCTS // products)


def for_few_rows(graph: Graph, margin: int) -> list[Node]:
    """margin: how many rows at either end of each output nobody reads. They may become zeros.

    A window normally pads its input with rows of zeros. If the margin is as wide as all the windows
    together, none is padded. Each then gives fewer rows, which leaves less for later nodes to do.
    """
    nodes: list[Node] = []
    trimmed = dict.fromkeys(graph.inputs, 0)  # How many rows each value lacks at either end.
    batch_dim = graph.nodes[0].outputs[0].batch_dim
    may_trim = sum(node.reach for node in graph.nodes) <= margin

    def fitted(value: Value, lacking: int, result: Value | None = None) -> Value:
        surplus = lacking - trimmed[value]
        if value.batch_dim != batch_dim or not surplus:
            return value
        result = result or Value(value.dtype, value.batch_dim, value.shape)
        if surplus > 0:
            trim = Operation(f"trim_{surplus}", itemgetter(slice(surplus, -surplus)))
            nodes.append(Node(trim, (value,), (result,), {}))
        else:
            nodes.append(Node(_PAD, (value,), (result,), {"before": -surplus, "after": -surplus}))
        return result

    renamed: dict[Value, Value] = {}  # Later nodes read an output by its name, with all its rows.
    for node in graph.nodes:
        inputs = [renamed.get(value, value) for value in node.inputs]
        lacking = max(trimmed[value] for value in inputs)
        if node.operation is CONVOLUTION:
            lacking += node.reach if may_trim else 0
            X = fitted(inputs[0], lacking - node.reach)
            inputs[0] = Value(FLOATS, batch_dim, inputs[1].shape[1:])
            nodes.append(Node(_WHOLE_WINDOWS, (X,), (inputs[0],), node.options))
        else:
            inputs = [fitted(value, lacking) for value in inputs]
        if node.operation in (AFFINE, CONVOLUTION):
            node = node._replace(operation=_UNCHECKED_AFFINE, options={})
        for value in set(node.outputs).intersection(graph.outputs) if lacking else ():
            renamed[value] = Value(value.dtype, value.batch_dim, value.shape)
        outputs = tuple([renamed.get(value, value) for value in node.outputs])
        nodes.append(node._replace(inputs=tuple(inputs), outputs=outputs))
        trimmed.update(dict.fromkeys(outputs, lacking))
    for output, value in renamed.items():
        fitted(value, 0, output)
    return nodes
