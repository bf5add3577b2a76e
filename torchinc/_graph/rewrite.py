"""Changes to a graph that keep its results, and make it faster."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .ir import Batch, Graph, Node, Sequences, Value
from .operations import AFFINE, COLUMNS, DROP_GAPS, HASH_EMBED, WINDOW


def optimized(graph: Graph) -> Graph:
    for rewrite in _windows_within_affines, _embeddings_hashed_together, _without_unused_nodes:
        graph = graph._replace(nodes=tuple(rewrite(graph)))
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


def _sources(graph: Graph) -> dict[Value, Node]:
    return {value: node for node in graph.nodes for value in node.outputs}


def _windows_within_affines(graph: Graph) -> Iterable[Node]:
    """An affine map of a window is a convolution, which needs no copy of each row's neighbours."""
    sources = _sources(graph)
    for node in graph.nodes:
        source = sources.get(node.inputs[0])
        if node.operation is AFFINE and source is not None and source.operation is WINDOW:
            node = node._replace(inputs=(*source.inputs, *node.inputs[1:]), options=source.options)
        yield node


def _embeddings_hashed_together(graph: Graph) -> Iterable[Node]:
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


def _without_unused_nodes(graph: Graph) -> Iterable[Node]:
    used, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        # Later masks depend on the draws before them.
        if node.operation.is_random or not used.isdisjoint(node.outputs):
            used.update(node.inputs)
            kept.append(node)
    return reversed(kept)
