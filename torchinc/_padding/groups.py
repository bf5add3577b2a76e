"""Choosing which spans to run together."""

from typing import NamedTuple

import numpy
import torch

from ..kernels import tuning


class Budget(NamedTuple):
    """Both are in pieces, padding included."""

    largest: int  # A span that is longer than this runs alone.
    per_call: int  # As many as could be computed in the time that one more call costs.


ON_CPU = Budget(tuning.MAX_SPAN_GROUP_ON_CPU, tuning.CALL_COST_ON_CPU)
ON_ACCELERATOR = Budget(tuning.MAX_SPAN_GROUP_ON_ACCELERATOR, tuning.CALL_COST_ON_ACCELERATOR)


def grouped(lengths: numpy.ndarray, device: torch.device) -> list[numpy.ndarray]:
    """Indices of spans, longest first, cut into the groups that cost least in all.

    With the longest first, later groups fit in the memory that the first one freed.
    """
    budget = ON_CPU if device.type == "cpu" else ON_ACCELERATOR
    order = numpy.argsort(-lengths, kind="stable")
    count = len(order)
    # The least cost of the spans from each one on, and the size of the group that it then starts.
    costs, best_sizes = numpy.zeros(count + 1, "int64"), [0] * count
    for start, width in reversed(list(enumerate(lengths[order].tolist()))):
        sizes = numpy.arange(min(count - start, budget.largest // max(width, 1)) or 1, 0, -1)
        totals = budget.per_call + sizes * width + costs[start + sizes]
        best = totals.argmin()
        costs[start], best_sizes[start] = totals[best], sizes[best]
    groups, start = [], 0
    while start < count:
        groups.append(order[start : start + best_sizes[start]])
        start += best_sizes[start]
    return groups


def packed(lengths: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]:
    """Spans end to end in rows no longer than the longest: each span's row and start, and each
    row's length. The longest go first, each to the first row with room."""
    rows, starts, used = (numpy.zeros(len(lengths), "int64") for _ in range(3))
    width = lengths.max()
    for span in numpy.argsort(-lengths, kind="stable"):
        row = (used + lengths[span] <= width).argmax()
        rows[span], starts[span] = row, used[row]
        used[row] += lengths[span]
    return rows, starts, used[: rows.max() + 1]
