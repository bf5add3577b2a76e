"""Running rowwise nodes on a CPU: on one thread, in pieces, or once for each distinct row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..kernels import tuning
from ..kernels.cores import on_one_core
from ..kernels.linear import window_products
from ..kernels.packing import fast_add_gaps
from ..kernels.precision import narrows_cpu_products
from ..kernels.tables import distinct_rows, fast_gather_add, gather
from ..kernels.windows import seq2col
from .ir import Graph
from .operations import AFFINE, Recorded, record_gather
from .run import Program
from .short import for_few_rows


@dataclass
class Repeats:
    """The rows `table[places]`, not yet written out. The table's first row is zeros."""

    table: Tensor
    places: Tensor


def add_gaps_to_repeats(X: Tensor | Repeats, lengths: Tensor, pad: int) -> Tensor | Repeats:
    if isinstance(X, Repeats):
        return Repeats(X.table, fast_add_gaps(X.places, lengths, pad))
    return fast_add_gaps(X, lengths, pad)


class Region:
    """Its first inputs have the region's rows. The others, such as weights, are used whole."""

    def __init__(
        self, graph: Graph, inputs_by_row: int, margin: int, depends_on_ids_alone: bool
    ) -> None:
        """margin: how many rows at either end of each output nobody reads."""
        self.depends_on_ids_alone = depends_on_ids_alone
        self._program, self._by_row = Program(graph), inputs_by_row
        self._short = Program(for_few_rows(graph, margin))
        self._reach = sum(node.reach for node in graph.nodes)
        self._size = max(tuning.ROWS_PER_CHUNK, 8 * self._reach)
        weights = [node.inputs[1] for node in graph.nodes if node.operation is AFFINE]
        products = sum(math.prod(W.shape) for W in weights)
        self._one_core_rows = min(
            tuning.SENTENCE_ROWS, tuning.SENTENCE_PRODUCTS // max(products, 1)
        )
        first, *others = graph.nodes
        self.starts_with_window = first.operation is AFFINE and first.reach and inputs_by_row == 1
        if self.starts_with_window:
            self._window = first.reach
            self._first_weights = list(map(graph.inputs.index, first.inputs[1:]))
            self._rest = Program(
                Graph((*first.outputs, *graph.inputs), tuple(others), graph.outputs)
            )

    def predict(self, *inputs: Any) -> tuple[Tensor, ...]:
        if isinstance(inputs[0], Repeats):
            return self._predict_repeats(inputs[0], inputs)
        rows, run = inputs[0].shape[0], self._program.predict
        if rows <= self._one_core_rows and inputs[0].is_cpu:
            run = run if narrows_cpu_products() else self._short.predict
            return tuple(on_one_core(run, inputs))
        if rows <= self._size or not inputs[0].is_cpu:
            return tuple(run(inputs))
        by_row, whole = inputs[: self._by_row], inputs[self._by_row :]
        return self._in_pieces(rows, lambda piece: run([*(X[piece] for X in by_row), *whole]))

    def _in_pieces(self, rows: int, run: Callable[[slice], list[Tensor]]) -> tuple[Tensor, ...]:
        """A piece's activations stay in the cache."""
        reach, size = self._reach, self._size
        Ys: list[Tensor] = []
        done = 0
        while done < rows:
            # Rows near a cut lack some neighbours, so pieces overlap, and those rows are dropped.
            start = max(done - reach, 0)
            end = rows if start + size >= rows else start + size - reach
            pieces = run(slice(start, start + size))
            Ys = Ys or [piece.new_empty(rows, *piece.shape[1:]) for piece in pieces]
            for Y, piece in zip(Ys, pieces):
                Y[done:end] = piece[done - start : end - start]
            done = end
        return tuple(Ys)

    def _predict_repeats(self, X: Repeats, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
        """The first window is a sum of one product for each of its words, and words repeat."""
        rows, whole, span = len(X.places), inputs[1:], 2 * self._window + 1
        W, b = (inputs[place] for place in self._first_weights)
        if 2 * len(X.table) > rows or len(X.table) * span * len(b) > tuning.MAX_TABLE_OF_PRODUCTS:
            return self._in_pieces(
                rows,
                lambda piece: self._program.predict([gather(X.table, X.places[piece]), *whole]),
            )
        products = window_products(X.table, W, b)
        ids = seq2col(X.places.unsqueeze(1), self._window) * span + torch.arange(span, device="cpu")

        def run(piece: slice) -> list[Tensor]:
            scores = fast_gather_add(products, ids[piece])
            return self._rest.predict([scores, gather(X.table, X.places[piece]), *whole])

        return self._in_pieces(rows, run)

    def _on_distinct_rows(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Tensor | None]:
        """Text repeats its words. Gives inputs without the repeats, and each row's place there."""
        rows = inputs[0].shape[0]
        if rows < tuning.MIN_ROWS_TO_DEDUPLICATE or not inputs[0].is_cpu:
            return inputs, None
        by_row, whole = inputs[: self._by_row], inputs[self._by_row :]
        found = distinct_rows(torch.cat([ids.reshape(rows, -1) for ids in by_row], 1))
        if found is None:
            return inputs, None
        return [*(ids.index_select(0, found[0]) for ids in by_row), *whole], found[1]

    def predict_distinct(self, *inputs: Any, unfold: bool = True) -> tuple[Tensor, ...] | Repeats:
        fewer, places = self._on_distinct_rows(inputs)
        Ys = self.predict(*fewer)
        if places is None:
            return Ys
        if unfold:
            return tuple(Y.index_select(0, places) for Y in Ys)
        return Repeats(torch.constant_pad_nd(Ys[0], (0, 0, 1, 0)), places + 1)

    def record_distinct(self, *inputs: Any) -> Recorded:
        fewer, places = self._on_distinct_rows(inputs)
        tables, backprop_tables = self._program.record(fewer)
        if places is None:
            return tuple(tables), backprop_tables
        Ys, callbacks = zip(*(record_gather(table, places) for table in tables))

        def backprop(*dYs: Tensor | None) -> tuple:
            pairs = zip(callbacks, dYs)
            return backprop_tables(*(None if dY is None else back(dY)[0] for back, dY in pairs))

        return Ys, backprop
