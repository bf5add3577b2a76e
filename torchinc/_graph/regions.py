"""Runs of rowwise nodes, which a CPU computes faster in pieces or on distinct rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels.cpu.tables import distinct_rows
from .ir import FLOATS, Graph, Node, Operation, Value
from .operations import Recorded, record_gather
from .run import Program

_ROWS_PER_PIECE = 2048
_MIN_ROWS_TO_DEDUPLICATE = 256


def with_regions(graph: Graph, is_train: bool) -> Graph:
    """Make one node of each run that gains from it. Training keeps every activation, so it gains
    nothing from pieces."""
    reads = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    nodes = []
    for run in _runs(graph.nodes):
        is_worthwhile = run[0].operation.is_rowwise and len(run) > 1
        if is_worthwhile and (not is_train or _Run(run).depends_on_ids_alone):
            nodes.append(_as_one_node(run, reads))
        else:
            nodes += run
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


def _as_one_node(nodes: list[Node], reads: Counter[Value]) -> Node:
    run = _Run(nodes)
    inner_reads = Counter(value for node in nodes for value in node.inputs)
    given = [value for value in inner_reads if value not in run.made]
    by_row = [value for value in given if value.rows == run.rows]
    inputs = (*by_row, *(value for value in given if value.rows != run.rows))
    outputs = tuple(v for node in nodes for v in node.outputs if reads[v] > inner_reads[v])
    region = _Region(Graph(inputs, tuple(nodes), outputs), len(by_row))
    if run.depends_on_ids_alone:
        operation = Operation("distinct_rows", region.predict_distinct, region.record_distinct)
    else:
        operation = Operation("in_pieces", region.predict_in_pieces)
    return Node(operation, inputs, outputs, {})


class _Region:
    """Its first inputs have the region's rows. The others, such as weights, are used whole."""

    def __init__(self, graph: Graph, inputs_by_row: int) -> None:
        self._program, self._by_row = Program(graph), inputs_by_row
        self._reach = sum(node.reach for node in graph.nodes)
        self._size = max(_ROWS_PER_PIECE, 8 * self._reach)

    def predict_in_pieces(self, *inputs: Any) -> tuple[Tensor, ...]:
        """A piece's activations stay in the cache."""
        rows, reach, size = inputs[0].shape[0], self._reach, self._size
        if rows <= size or not inputs[0].is_cpu:
            return tuple(self._program.predict(inputs))
        by_row, whole = inputs[: self._by_row], inputs[self._by_row :]
        Ys: list[Tensor] = []
        done = 0
        while done < rows:
            # Rows near a cut lack some neighbours, so pieces overlap, and those rows are dropped.
            start = max(done - reach, 0)
            end = rows if start + size >= rows else start + size - reach
            pieces = self._program.predict([*(X[start : start + size] for X in by_row), *whole])
            Ys = Ys or [piece.new_empty(rows, *piece.shape[1:]) for piece in pieces]
            for Y, piece in zip(Ys, pieces):
                Y[done:end] = piece[done - start : end - start]
            done = end
        return tuple(Ys)

    def _on_distinct_rows(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Tensor | None]:
        """Text repeats its words. Gives inputs without the repeats, and each row's place there."""
        rows = inputs[0].shape[0]
        if rows < _MIN_ROWS_TO_DEDUPLICATE or not inputs[0].is_cpu:
            return inputs, None
        by_row, whole = inputs[: self._by_row], inputs[self._by_row :]
        found = distinct_rows(torch.cat([ids.reshape(rows, -1) for ids in by_row], 1))
        if found is None:
            return inputs, None
        return [*(ids.index_select(0, found[0]) for ids in by_row), *whole], found[1]

    def predict_distinct(self, *inputs: Any) -> tuple[Tensor, ...]:
        fewer, places = self._on_distinct_rows(inputs)
        Ys = self.predict_in_pieces(*fewer)
        return Ys if places is None else tuple(Y.index_select(0, places) for Y in Ys)

    def record_distinct(self, *inputs: Any) -> Recorded:
        fewer, places = self._on_distinct_rows(inputs)
        tables, backprop_tables = self._program.record(fewer)
        if places is None:
            return tuple(tables), backprop_tables
        Ys, callbacks = zip(*(record_gather(table, places) for table in tables))

        def backprop(*dYs: Tensor | None) -> tuple:
            pairs = zip(callbacks, dYs)
            return backprop_tables(*(None if dY is None else gather(dY)[0] for gather, dY in pairs))

        return Ys, backprop
