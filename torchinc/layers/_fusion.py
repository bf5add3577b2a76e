"""Running several layers of a prediction as one block.

A block crosses to torch once, keeps no activations, and works through the rows in pieces that stay
in the cache. It is planned afresh on each call, from the layers as they are then, so that no edit
to a model can be missed. `_fusion_patterns` says which layers can take part.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends import Ops
from ..kernels.tables import distinct_rows
from ..model import Model
from ..types import Ragged
from ._batches import is_array
from ._instrument import Observer

_ROWS_PER_PIECE = 2048
_MIN_ROWS_TO_DEDUPLICATE = 256

# A block stands in for these methods, so it runs only where nobody has replaced them.
_BYPASSED = {
    name: getattr(Ops, name)
    for name in ("affine", "gather_add", "gemm", "hash", "maxout", "mish", "relu", "seq2col")
}


class Step(NamedTuple):
    """A function from rows to as many rows, `width` wide. It leaves its input as it was."""

    run: Callable[[Tensor], Tensor]
    width: int
    reach: int = 0  # How many rows on either side of a row its output depends on.


class NotFusable(Exception):
    """These layers have to run one at a time, which also gives bad input its usual error."""


class Plan:
    """The steps so far, and what the next layer's input is like."""

    def __init__(self, ops: Ops, width: int, takes_ids: bool = False) -> None:
        self.ops, self.width, self.takes_ids = ops, width, takes_ids
        self.steps: list[Step] = []
        self.window = 0  # An expand_window that is waiting for the dense layer after it.

    def add(self, node: Model) -> None:
        pattern = PATTERNS.get(self.forward_of(node))
        require(pattern is not None)
        pattern(self, node)  # type: ignore[misc]

    def forward_of(self, node: Model) -> Any:
        """The forward function of a node that is known to do just what that function says."""
        forward = node._func
        while isinstance(forward, Observer):
            require(not forward.needs_each_call())
            forward = forward.__wrapped__
        require(type(node) is Model and forward.__hash__ is not None)
        require(node.ops is self.ops or (type(node.ops) is type(self.ops) and _is_stock(node.ops)))
        return forward

    def param(self, node: Model, name: str) -> Tensor:
        require(node.has_param(name))
        tensor = self.ops._tensor(node.get_param(name))
        require(tensor.dtype == torch.float32)
        return tensor

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.width, self.takes_ids, self.window = step.width, False, 0


def compose(steps: Sequence[Step]) -> Step:
    def run(X: Tensor) -> Tensor:
        for step in steps:
            X = step.run(X)
        return X

    return Step(run, steps[-1].width, sum(step.reach for step in steps))


# Both tables are keyed by forward function. The second has the layers that hand a Ragged's data to
# their child, taking no notice of its lengths.
PATTERNS: dict[Callable, Callable[[Plan, Model], None]] = {}
TAKE_RAGGED: set[Callable] = set()


def require(condition: Any) -> None:
    if not condition:
        raise NotFusable


def _is_stock(ops: Ops) -> bool:
    return all(getattr(getattr(ops, name), "__func__", None) is f for name, f in _BYPASSED.items())


def predict(layers: Sequence[Model], X: Any) -> tuple[int, Any]:
    """Run as many of the leading layers as can be fused. Gives their count, and their output."""
    ragged = isinstance(X, Ragged)
    data = X.dataXd if ragged else X
    if not is_array(data) or data.ndim != 2 or 0 in data.shape:
        return 0, None
    ops = layers[0].ops
    if os.environ.get("TORCHINC_FUSION") == "0" or not _is_stock(ops):
        return 0, None
    kind = str(data.dtype).removeprefix("torch.")
    takes_ids = kind.startswith(("int", "uint"))
    if not takes_ids and kind != "float32":
        return 0, None
    count, steps = _longest_run(Plan(ops, data.shape[1], takes_ids), layers, ragged)
    if not steps:
        return 0, None
    block = compose(steps)

    def run(data: Any, is_train: bool) -> tuple[Tensor, None]:
        if takes_ids:
            return _run_on_ids(block, ops._ints(data)), None
        return _run(block, ops._tensor(data)), None

    call: Callable = run
    forward = layers[0]._func
    while isinstance(forward, Observer):
        call = forward.around_block(call, layers[:count])
        forward = forward.__wrapped__
    Y, _ = call(data, is_train=False)
    return count, Ragged(ops._array(Y), X.lengths) if ragged else ops._array(Y)


def _longest_run(plan: Plan, layers: Sequence[Model], ragged: bool) -> tuple[int, list[Step]]:
    """How many of the leading layers can be fused, and the steps that they come to."""
    layer_count = step_count = 0
    with suppress(NotFusable):
        for count, layer in enumerate(layers, 1):
            require(not ragged or plan.forward_of(layer) in TAKE_RAGGED)
            plan.add(layer)
            if not plan.window:
                layer_count, step_count = count, len(plan.steps)
    return layer_count, plan.steps[:step_count]


def _run_on_ids(block: Step, ids: Tensor) -> Tensor:
    """Text repeats its words, so where rows are independent each distinct one is computed once."""
    worthwhile = block.reach == 0 and len(ids) >= _MIN_ROWS_TO_DEDUPLICATE and ids.is_cpu
    found = distinct_rows(ids) if worthwhile else None
    return _run(block, ids) if found is None else _run(block, found[0]).index_select(0, found[1])


def _run(block: Step, X: Tensor) -> Tensor:
    rows, reach = len(X), block.reach
    size = max(_ROWS_PER_PIECE, 8 * reach)
    if rows <= size or not X.is_cpu:
        return block.run(X)
    Y = X.new_empty(rows, block.width, dtype=torch.float32)
    # Rows near a cut miss neighbours that they should see, so pieces overlap and drop those rows.
    done = 0
    while done < rows:
        start = max(done - reach, 0)
        end = rows if start + size >= rows else start + size - reach
        Y[done:end] = block.run(X[start : start + size])[done - start : end - start]
        done = end
    return Y
