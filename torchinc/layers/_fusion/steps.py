"""Running the steps of a block: in pieces, on distinct rows, and backwards."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...kernels import tables

_ROWS_PER_PIECE = 2048
_MIN_ROWS_TO_DEDUPLICATE = 256

# In training, each step adds a callback that takes its output's gradient and gives its input's.
Tape = list[Callable[[Any], Any]]


class Step(NamedTuple):
    """A function from rows to as many rows, `width` wide. Neither pass changes its argument."""

    run: Callable[[Tensor, Tape | None], Tensor]
    width: int
    reach: int = 0  # How many rows on either side of a row its output depends on.
    is_random: bool = False  # Whether equal rows may come out different.
    is_compound: bool = False  # Whether it stands for several layers.


def in_turn(steps: Sequence[Step], X: Tensor, tape: Tape | None) -> Tensor:
    for step in steps:
        X = step.run(X, tape)
    return X


def play_back(tape: Tape, gradient: Any) -> Any:
    for callback in reversed(tape):
        gradient = callback(gradient)
    return gradient


def run(steps: Sequence[Step], X: Tensor, tape: Tape | None) -> Tensor:
    """Prediction on the host keeps no activations, and works in pieces that stay in the cache."""
    rows, reach = X.shape[0], sum(step.reach for step in steps)
    size = max(_ROWS_PER_PIECE, 8 * reach)
    if tape is not None:
        # A window layer copies its input, and so its caller may reuse that before the backprop.
        return in_turn(steps, X.clone() if reach else X, tape)
    if rows <= size or not X.is_cpu:
        return in_turn(steps, X, None)
    Y = X.new_empty(rows, steps[-1].width, dtype=torch.float32)
    # Rows near a cut miss neighbours that they should see, so pieces overlap and drop those rows.
    done = 0
    while done < rows:
        start = max(done - reach, 0)
        end = rows if start + size >= rows else start + size - reach
        Y[done:end] = in_turn(steps, X[start : start + size], None)[done - start : end - start]
        done = end
    return Y


def run_on_ids(steps: Sequence[Step], ids: Tensor, tape: Tape | None) -> Tensor:
    """Text repeats its words, so while rows are independent each distinct one is computed once."""
    worthwhile = ids.shape[0] >= _MIN_ROWS_TO_DEDUPLICATE and ids.is_cpu
    found = tables.distinct_rows(ids) if worthwhile else None
    if found is None:
        return run(steps, ids, tape)
    distinct, places = found
    per_row = list(takewhile(lambda step: not (step.reach or step.is_random), steps))
    table = run(per_row, distinct, tape)
    table_shape = table.shape

    def spread(some_places: Tensor, tape: Tape | None) -> Tensor:
        if tape is not None:
            tape.append(lambda dY: tables.backprop_gather_add(dY, [some_places], table_shape[0]))
        return tables.gather(table, some_places)

    rest = steps[len(per_row) :]
    return (
        run([Step(spread, table_shape[1]), *rest], places, tape) if rest else spread(places, tape)
    )
