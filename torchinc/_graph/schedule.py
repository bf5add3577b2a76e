"""Grouping rowwise nodes into subgraphs, which a CPU runs in chunks or on distinct rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from .chunks import ADD_GAPS_TO_REPEATS, AS_REPEATS, DISTINCT_ROWS, FROM_REPEATS, IN_CHUNKS
from .ir import FLOATS, Graph, Node, Operation, Value
from .operations import ADD_GAPS, CONVOLUTION
from .short import for_few_rows


def scheduled(graph: Graph, has_backward: bool) -> Graph:
    """A backward pass keeps every activation, and so gains nothing from chunks."""
    reads = _reads(graph)
    nodes: list[Node] = []
    for group in _groups(graph.nodes):
        if len(group.nodes) == 1 or (has_backward and not group.depends_on_ids_alone):
            nodes += group.nodes
            continue
        body, by_row = group.as_graph(reads)
        if not has_backward:
            reach = sum(node.reach for node in body.nodes)
            body = body._replace(nodes=(_running(IN_CHUNKS, body, by_row=by_row, reach=reach),))
        if group.depends_on_ids_alone:
            nodes.append(_running(DISTINCT_ROWS, body, by_row=by_row))
        else:
            nodes += body.nodes
    _pass_repeats_to_windows(nodes, graph.outputs)
    return graph._replace(nodes=tuple(nodes))


def for_sentences(graph: Graph, margins: Mapping[Value, int]) -> Graph:
    """A prediction on a few rows, with no subgraphs.

    margins: for some values, how many rows at either end nobody reads.
    """
    reads, nodes = _reads(graph), list[Node]()
    for group in _groups(graph.nodes):
        body, _ = group.as_graph(reads)
        margin = min((margins.get(value, 0) for value in body.outputs), default=0)
        is_rowwise = group.nodes[0].operation.is_rowwise
        nodes += for_few_rows(body, margin) if is_rowwise else group.nodes
    return graph._replace(nodes=tuple(nodes))


def _reads(graph: Graph) -> Counter[Value]:
    return Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])


class _Group:
    """One node, and perhaps more if all are rowwise over the same rows."""

    def __init__(self, first: Node) -> None:
        self.nodes: list[Node] = []
        self.made: set[Value] = set()
        self.batch_dim = first.outputs[0].batch_dim
        self.depends_on_ids_alone = True
        self.append(first)

    def _keeps_to_ids(self, node: Node) -> bool:
        outside = (v for v in node.inputs if v.batch_dim == self.batch_dim and v not in self.made)
        return not node.reach and all(value.dtype != FLOATS for value in outside)

    def takes(self, node: Node) -> bool:
        fits = node.operation.is_rowwise and node.outputs[0].batch_dim == self.batch_dim
        return fits and (not self.depends_on_ids_alone or self._keeps_to_ids(node))

    def append(self, node: Node) -> None:
        self.depends_on_ids_alone &= self._keeps_to_ids(node)
        self.nodes.append(node)
        self.made.update(node.outputs)

    def as_graph(self, reads: Counter[Value]) -> tuple[Graph, int]:
        """The graph, and how many of its inputs have its rows. Those come first."""
        inner_reads = Counter(value for node in self.nodes for value in node.inputs)
        given = [value for value in inner_reads if value not in self.made]
        by_row = [value for value in given if value.batch_dim == self.batch_dim]
        inputs = (*by_row, *(value for value in given if value not in by_row))
        outputs = (v for node in self.nodes for v in node.outputs if reads[v] > inner_reads[v])
        return Graph(inputs, tuple(self.nodes), tuple(outputs)), len(by_row)


def _groups(nodes: Sequence[Node]) -> Iterator[_Group]:
    """Group consecutive rowwise nodes. Move independent nodes in front of the open group."""
    group: _Group | None = None
    for node in nodes:
        if group is not None and group.takes(node):
            group.append(node)
        elif group is not None and group.made.isdisjoint(node.inputs):
            yield _Group(node)
        else:
            if group is not None:
                yield group
            group = _Group(node) if node.operation.is_rowwise else None
            if group is None:
                yield _Group(node)
    if group is not None:
        yield group


def _running(operation: Operation, body: Graph, **options: object) -> Node:
    return Node(operation, body.inputs, body.outputs, {**options, "body": body})


def _pass_repeats_to_windows(nodes: list[Node], ends: Sequence[Value]) -> None:
    """Where embeddings go straight into a convolution, hand over a table and places in it."""
    readers = Counter(value for node in nodes for value in node.inputs)
    places = {node.outputs[0]: i for i, node in enumerate(nodes) if len(node.outputs) == 1}

    def only_source(node: Node) -> int | None:
        X = node.inputs[0]
        return places.get(X) if readers[X] == 1 and X not in ends else None

    for place, node in enumerate(nodes):
        if node.operation is not IN_CHUNKS or node.options["by_row"] != 1:
            continue
        body = node.options["body"]
        first, *others = body.nodes
        source = only_source(node) if first.operation is CONVOLUTION else None
        gaps = source if source is not None and nodes[source].operation is ADD_GAPS else None
        source = source if gaps is None else only_source(nodes[gaps])
        if source is None or nodes[source].operation is not DISTINCT_ROWS:
            continue
        nodes[source] = nodes[source]._replace(operation=AS_REPEATS)
        if gaps is not None:
            nodes[gaps] = nodes[gaps]._replace(operation=ADD_GAPS_TO_REPEATS)
        nodes[place] = _running(
            FROM_REPEATS,
            body._replace(nodes=(node,)),
            first_window=first.reach,
            reach=node.options["reach"],
            after_window=Graph((*first.outputs, *body.inputs), tuple(others), body.outputs),
        )
