"""Finding runs of rowwise nodes, which a CPU computes faster in pieces or on distinct rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from .ir import FLOATS, Graph, Node, Operation, Value
from .operations import ADD_GAPS
from .pieces import Region, add_gaps_to_repeats


def with_regions(graph: Graph, is_train: bool, margins: Mapping[Value, int]) -> Graph:
    """Make one node of each run that gains from it. Training keeps every activation, so it gains
    nothing from pieces."""
    reads = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    nodes: list[Node] = []
    regions: dict[int, Region] = {}
    for run in _runs(graph.nodes):
        is_worthwhile = run[0].operation.is_rowwise and len(run) > 1
        if is_worthwhile and (not is_train or _Run(run).depends_on_ids_alone):
            node, regions[len(nodes)] = _as_one_node(run, reads, margins)
            nodes.append(node)
        else:
            nodes += run
    if not is_train:
        _keep_repeats_folded(nodes, regions, graph.outputs)
    return graph._replace(nodes=tuple(nodes))


class _Run:
    """Rowwise nodes over the same rows."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes: list[Node] = []
        self.made: set[Value] = set()
        self.rows = nodes[0].outputs[0].rows
        self.depends_on_ids_alone = True
        for node in nodes:
            self.append(node)

    def _keeps_to_ids(self, node: Node) -> bool:
        outside = (v for v in node.inputs if v.rows == self.rows and v not in self.made)
        return not node.reach and all(value.dtype != FLOATS for value in outside)

    def takes(self, node: Node) -> bool:
        fits = node.operation.is_rowwise and node.outputs[0].rows == self.rows
        return fits and (not self.depends_on_ids_alone or self._keeps_to_ids(node))

    def append(self, node: Node) -> None:
        self.depends_on_ids_alone &= self._keeps_to_ids(node)
        self.nodes.append(node)
        self.made.update(node.outputs)


def _runs(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each node in a run or alone. Those that needn't wait for a run go ahead of it."""
    run: _Run | None = None
    for node in nodes:
        if run is not None and run.takes(node):
            run.append(node)
        elif run is not None and run.made.isdisjoint(node.inputs):
            yield [node]
        else:
            if run is not None:
                yield run.nodes
            run = _Run([node]) if node.operation.is_rowwise else None
            if run is None:
                yield [node]
    if run is not None:
        yield run.nodes


def _as_one_node(
    nodes: list[Node], reads: Counter[Value], margins: Mapping[Value, int]
) -> tuple[Node, Region]:
    run = _Run(nodes)
    inner_reads = Counter(value for node in nodes for value in node.inputs)
    given = [value for value in inner_reads if value not in run.made]
    by_row = [value for value in given if value.rows == run.rows]
    inputs = (*by_row, *(value for value in given if value.rows != run.rows))
    outputs = tuple(v for node in nodes for v in node.outputs if reads[v] > inner_reads[v])
    margin = min((margins.get(value, 0) for value in outputs), default=0)
    region = Region(
        Graph(inputs, tuple(nodes), outputs), len(by_row), margin, run.depends_on_ids_alone
    )
    if region.depends_on_ids_alone:
        operation = Operation("distinct_rows", region.predict_distinct, region.record_distinct)
    else:
        operation = Operation("in_pieces", region.predict)
    return Node(operation, inputs, outputs, {}), region


def _keep_repeats_folded(
    nodes: list[Node], regions: dict[int, Region], ends: Sequence[Value]
) -> None:
    """Where embeddings go straight into a window, hand them over as a table and places in it."""
    readers = Counter(value for node in nodes for value in node.inputs)
    place_of = {
        node.outputs[0]: place for place, node in enumerate(nodes) if len(node.outputs) == 1
    }

    def only_source(node: Node) -> int | None:
        X = node.inputs[0]
        return place_of.get(X) if readers[X] == 1 and X not in ends else None

    for place, region in regions.items():
        source = only_source(nodes[place]) if region.starts_with_window else None
        gaps = source if source is not None and nodes[source].operation is ADD_GAPS else None
        source = source if gaps is None else only_source(nodes[gaps])
        if source not in regions or not regions[source].depends_on_ids_alone:
            continue
        folded = Operation("distinct_rows", partial(regions[source].predict_distinct, unfold=False))
        nodes[source] = nodes[source]._replace(operation=folded)
        if gaps is not None:
            nodes[gaps] = nodes[gaps]._replace(operation=Operation("add_gaps", add_gaps_to_repeats))
