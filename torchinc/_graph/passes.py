"""Changes to a graph that keep its results, and make it faster or easier to export."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor

from ..kernels import packing
from .batches import host_lengths
from .ir import LENGTHS, Batch, Graph, Node, Operation, Sequences, Value
from .operations import ADD_GAPS, AFFINE, COLUMNS, CONVOLUTION, DROP_GAPS, HASH_EMBED, WINDOW
from .reach import sufficient_gaps


def optimized(graph: Graph) -> Graph:
    for each_pass in _fuse_convolutions, _merge_hash_embeddings, _drop_dead_nodes:
        graph = graph._replace(nodes=tuple(each_pass(graph)))
    return graph


def with_gaps_left_in(nodes: Iterable[Node], Y: Batch) -> Batch:
    """A list is handed out as views, so its gaps needn't be dropped by a copy first."""
    if isinstance(Y, Sequences) and Y.form == "list":
        for node in nodes:
            if node.operation is DROP_GAPS and node.outputs[0] is Y.data:
                return Y._replace(data=node.inputs[0], gap=node.options["pad"])
    return Y


def unread_margins(nodes: Sequence[Node]) -> dict[Value, int]:
    """For values whose gaps are only dropped: how many rows that is at either end."""
    readers = Counter(value for node in nodes for value in node.inputs)
    drops = [node for node in nodes if node.operation is DROP_GAPS]
    return {each.inputs[0]: each.options["pad"] for each in drops if readers[each.inputs[0]] == 1}


_AS_TENSOR = Operation("as_tensor", host_lengths)


def taking_listed_lengths(graph: Graph) -> Graph:
    """An eager call has its lengths as lists, and makes a tensor of one only if a node needs it."""
    tensors: dict[Value, Value] = {}

    def as_tensor(value: Value) -> Value:
        if value.dtype != LENGTHS:
            return value
        return tensors.setdefault(value, Value(LENGTHS, value.batch_dim))

    nodes = [
        node
        if node.operation in (ADD_GAPS, DROP_GAPS)
        else node._replace(inputs=tuple(map(as_tensor, node.inputs)))
        for node in graph.nodes
    ]
    first = [Node(_AS_TENSOR, (listed,), (tensor,), {}) for listed, tensor in tensors.items()]
    return graph._replace(nodes=(*first, *nodes))


def _sources(graph: Graph) -> dict[Value, Node]:
    return {value: node for node in graph.nodes for value in node.outputs}


def _fuse_convolutions(graph: Graph) -> Iterable[Node]:
    """An affine map of a window is a convolution, which needs no copy of each row's neighbours."""
    sources = _sources(graph)
    for node in graph.nodes:
        source = sources.get(node.inputs[0])
        if node.operation is AFFINE and source is not None and source.operation is WINDOW:
            node = node._replace(inputs=(*source.inputs, *node.inputs[1:]))
            if source.reach:
                node = node._replace(operation=CONVOLUTION, options=source.options)
        yield node


def _merge_hash_embeddings(graph: Graph) -> Iterable[Node]:
    """Tables that read columns of one array become one node, which hashes all its keys at once."""
    sources, nodes = _sources(graph), list[Node]()
    place_by_keys: dict[Value, int] = {}
    for node in graph.nodes:
        source = sources.get(node.inputs[0])
        if node.operation is HASH_EMBED and source is not None and source.operation is COLUMNS:
            keys = source.inputs[0]
            options = {**node.options, "columns": (source.options["columns"],)}
            node = node._replace(inputs=(keys, *node.inputs[1:]), options=options)
            if keys in place_by_keys:
                nodes[place_by_keys[keys]] = _merged(nodes[place_by_keys[keys]], node)
                continue
            place_by_keys[keys] = len(nodes)
        nodes.append(node)
    return nodes


def _merged(first: Node, second: Node) -> Node:
    options = {name: each + second.options[name] for name, each in first.options.items()}
    inputs, outputs = first.inputs + second.inputs[1:], first.outputs + second.outputs
    return Node(HASH_EMBED, inputs, outputs, options)


def _drop_dead_nodes(graph: Graph) -> Iterable[Node]:
    used, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        # Later masks depend on the draws before them.
        if node.operation.is_random or not used.isdisjoint(node.outputs):
            used.update(node.inputs)
            kept.append(node)
    return reversed(kept)


def _add_all_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    total = X.shape[0] + pad * (lengths.shape[0] + 1)
    return packing.add_gaps(X, lengths.to(X.device), pad, total)


def _drop_all_gaps(Y: Tensor, lengths: Tensor, X: Tensor, pad: int) -> Tensor:
    return packing.drop_gaps(Y, lengths.to(Y.device), pad, X.shape[0])


_ADD_ALL_GAPS = Operation("add_gaps", _add_all_gaps)
_DROP_ALL_GAPS = Operation("drop_gaps", _drop_all_gaps)


def with_fixed_gaps(graph: Graph) -> Graph:
    """An empty sequence gets no gap, so the number of rows depends on the lengths' values, which
    many runtimes can't follow. Spare rows at the end change nothing, unless windows reach them."""
    nodes, originals, sufficient = [], {}, sufficient_gaps(graph.nodes)
    for node in graph.nodes:
        if node.operation is ADD_GAPS:
            batch_dim = node.outputs[0].batch_dim
            originals[batch_dim] = node.inputs[0]
            if batch_dim in sufficient:
                node = node._replace(operation=_ADD_ALL_GAPS)
        elif node.operation is DROP_GAPS:
            inputs = *node.inputs, originals[node.inputs[0].batch_dim]
            node = node._replace(operation=_DROP_ALL_GAPS, inputs=inputs)
        nodes.append(node)
    return graph._replace(nodes=tuple(nodes))
