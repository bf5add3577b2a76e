"""Operations that run a rowwise subgraph on a CPU: in chunks, or once for each distinct row.

The first `by_row` inputs have the subgraph's rows. The others, such as weights, are used whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..kernels import tuning
from ..kernels.linear import window_products
from ..kernels.packing import fast_add_gaps
from ..kernels.tables import distinct_rows, fast_gather_add, gather
from ..kernels.windows import seq2col
from .ir import Operation, Recorded
from .operations import TABLE_KERNELS, record_gather
from .run import Program


def _in_chunks(*inputs: Tensor, by_row: int, reach: int, body: Program) -> Sequence[Tensor]:
    rows = inputs[0].shape[0]
    if not inputs[0].is_cpu or rows <= _chunk_size(reach):
        return body.predict(*inputs)
    cut, whole = inputs[:by_row], inputs[by_row:]
    return _joined(rows, reach, lambda chunk: body.predict(*(X[chunk] for X in cut), *whole))


def _chunk_size(reach: int) -> int:
    return max(tuning.ROWS_PER_CHUNK, 8 * reach)


def _joined(rows: int, reach: int, run: Callable[[slice], Sequence[Tensor]]) -> list[Tensor]:
    """The outputs for all rows, from those of chunks whose activations stay in the cache."""
    Ys: list[Tensor] = []
    size, done = _chunk_size(reach), 0
    while done < rows:
        # Rows near a cut lack some neighbours, so chunks overlap, and those rows are dropped.
        start = max(done - reach, 0)
        end = rows if start + size >= rows else start + size - reach
        chunks = run(slice(start, start + size))
        Ys = Ys or [chunk.new_empty(rows, *chunk.shape[1:]) for chunk in chunks]
        for Y, chunk in zip(Ys, chunks):
            Y[done:end] = chunk[done - start : end - start]
        done = end
    return Ys


IN_CHUNKS = Operation("in_chunks", _in_chunks, gives_tuple=True)


def _deduplicated(inputs: Sequence[Tensor], by_row: int) -> tuple[Sequence[Tensor], Tensor | None]:
    """Text repeats its words. Gives inputs without the repeats, and each row's place there."""
    rows = inputs[0].shape[0]
    if rows < tuning.MIN_ROWS_TO_DEDUPLICATE or not inputs[0].is_cpu:
        return inputs, None
    found = distinct_rows(torch.cat([ids.reshape(rows, -1) for ids in inputs[:by_row]], 1))
    if found is None:
        return inputs, None
    return [*(ids.index_select(0, found[0]) for ids in inputs[:by_row]), *inputs[by_row:]], found[1]


def _on_distinct_rows(*inputs: Tensor, by_row: int, body: Program) -> Sequence[Tensor]:
    fewer, places = _deduplicated(inputs, by_row)
    Ys = body.predict(*fewer)
    return Ys if places is None else [Y.index_select(0, places) for Y in Ys]


def _record_on_distinct_rows(ops: Any, *inputs: Tensor, by_row: int, body: Program) -> Recorded:
    fewer, places = _deduplicated(inputs, by_row)
    tables, backprop_tables = body.record(*fewer)
    if places is None:
        return tables, backprop_tables
    Ys, callbacks = zip(*(record_gather(ops, table, places) for table in tables))

    def backprop(*dYs: Tensor | None) -> tuple:
        pairs = zip(callbacks, dYs)
        return backprop_tables(*(None if dY is None else back(dY)[0] for back, dY in pairs))

    return Ys, backprop


DISTINCT_ROWS = Operation(
    "distinct_rows", _on_distinct_rows, _record_on_distinct_rows, TABLE_KERNELS, gives_tuple=True
)


@dataclass
class Repeats:
    """The rows `table[places]`, not yet written out. The table's first row is zeros."""

    table: Tensor
    places: Tensor


def _as_repeats(*inputs: Tensor, by_row: int, body: Program) -> Tensor | Repeats:
    fewer, places = _deduplicated(inputs, by_row)
    (Y,) = body.predict(*fewer)
    return Y if places is None else Repeats(torch.constant_pad_nd(Y, (0, 0, 1, 0)), places + 1)


def _add_gaps_to_repeats(X: Tensor | Repeats, lengths: list[int], pad: int) -> Tensor | Repeats:
    if isinstance(X, Repeats):
        return Repeats(X.table, fast_add_gaps(X.places, lengths, pad))
    return fast_add_gaps(X, lengths, pad)


def _from_repeats(
    X: Tensor | Repeats,
    W: Tensor,
    b: Tensor,
    *others: Tensor,
    first_window: int,
    reach: int,
    body: Program,
    after_window: Program,
) -> Sequence[Tensor]:
    """For a body that starts with a convolution by W and b.

    That is a sum of one product for each word in the window, and words repeat.
    """
    if not isinstance(X, Repeats):
        return body.predict(X, W, b, *others)
    rows, words, span = len(X.places), len(X.table), 2 * first_window + 1

    def inputs(chunk: slice) -> tuple[Tensor, ...]:
        return gather(X.table, X.places[chunk]), W, b, *others

    if 2 * words > rows or words * span * len(b) > tuning.MAX_TABLE_OF_PRODUCTS:
        return _joined(rows, reach, lambda chunk: body.predict(*inputs(chunk)))
    products = window_products(X.table, W, b)
    ids = seq2col(X.places.unsqueeze(1), first_window) * span + torch.arange(span, device="cpu")

    def run(chunk: slice) -> Sequence[Tensor]:
        return after_window.predict(fast_gather_add(products, ids[chunk]), *inputs(chunk))

    return _joined(rows, reach, run)


# Each gives or takes Repeats where that pays, and otherwise a tensor.
AS_REPEATS = Operation("distinct_rows_as_repeats", _as_repeats)
ADD_GAPS_TO_REPEATS = Operation("add_gaps_to_repeats", _add_gaps_to_repeats)
FROM_REPEATS = Operation("from_repeats", _from_repeats, gives_tuple=True)
