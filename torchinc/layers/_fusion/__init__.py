"""Running several layers of a chain as one block.

A block crosses to torch once each way. It is planned afresh on each call, from the layers as they
are then, so that no edit to a model can be missed. `_fusion_patterns` says which layers can take
part, `plan` matches them, and `steps` runs the result.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy
import torch

from ..._arrays.bridge import is_array
from ...backends import _checks
from ...backends._boundary import boundary
from ...kernels.memory import raising_memory_error
from ...kernels.modes import inference_mode
from ...model import Model
from ...model._observers import Observer
from ...types import Ragged
from .._batches import as_array
from . import steps
from .plan import PATTERNS, TAKE_RAGGED, NotFusable, Plan, is_stock, require


def leading_block(layers: Sequence[Model], X: Any, is_train: bool) -> tuple[int, Callable]:
    """How many of the leading layers run as one, and what to call for them, like a layer."""
    first = layers[0]
    block = _plan(layers, X, is_train)
    if block is None:
        return 1, first
    call: Callable = block
    forward = first._func
    while isinstance(forward, Observer):
        call, forward = forward.around_block(call, block.layers), forward.__wrapped__
    return len(block.layers), call


def _plan(layers: Sequence[Model], X: Any, is_train: bool) -> "_Block | None":
    forward = getattr(layers[0], "_func", None)
    while isinstance(forward, Observer):
        forward = forward.__wrapped__
    if id(forward) not in PATTERNS:
        return None
    data = X.dataXd if (ragged := isinstance(X, Ragged)) else X
    if not is_array(data) or data.ndim != 2 or 0 in data.shape:
        return None
    ops, dtype = layers[0].ops, data.dtype
    if isinstance(dtype, torch.dtype):
        takes_ids, takes_floats = dtype == torch.int64, dtype == torch.float32
    else:
        takes_ids, takes_floats = dtype.kind in "iu", dtype.char == "f"
    if not (takes_ids or takes_floats) or os.environ.get("TORCHINC_FUSION") == "0":
        return None
    plan, best = Plan(ops, data.shape[1], takes_ids, is_train), None
    with suppress(NotFusable):
        require(is_stock(ops))
        for count, layer in enumerate(layers, 1):
            require(not ragged or id(plan.forward_of(layer)) in TAKE_RAGGED)
            plan.add(layer)
            # A layer on its own gains nothing, and should keep its name in a profile.
            if not plan.window and (len(plan.steps) > 1 or any(s.is_compound for s in plan.steps)):
                best = count, len(plan.steps)
    if best is None:
        return None
    return _Block(layers[: best[0]], plan.steps[: best[1]], takes_ids)


class _Block:
    def __init__(self, layers: Sequence[Model], planned: list[steps.Step], takes_ids: bool) -> None:
        self.layers, self._steps, self._takes_ids = layers, planned, takes_ids

    def __call__(self, X: Any, is_train: bool) -> tuple[Any, Callable]:
        ops, data = self.layers[0].ops, X.dataXd if (ragged := isinstance(X, Ragged)) else X
        tape: steps.Tape | None = [] if is_train else None
        run, cross = (
            (steps.run_on_ids, boundary(ops).ints)
            if self._takes_ids
            else (steps.run, boundary(ops).tensor)
        )
        # numpy arrays made from inference tensors can still be edited.
        with inference_mode() if ops.xp is numpy else nullcontext():
            Y = run(self._steps, cross(data), tape)
        output_shape = Y.shape

        def like_input(array: Any) -> Any:
            return Ragged(array, X.lengths) if ragged else array

        @raising_memory_error
        def backprop(recorded: steps.Tape, dY: Any) -> Any:
            gradient = boundary(ops).tensor(as_array(ops, dY))
            _checks.shape("dY", gradient, output_shape)
            dX = steps.play_back(recorded, gradient.float())
            if self._takes_ids:
                return like_input(ops.alloc(data.shape, dtype=ops.asarray(data).dtype))
            return like_input(boundary(ops).array(dX))

        callback = partial(_recompute, self.layers, X) if tape is None else partial(backprop, tape)
        return like_input(boundary(ops).array(Y)), callback


def _recompute(layers: Sequence[Model], X: Any, dY: Any) -> Any:
    """Prediction keeps no activations, so its rarely used callback has to make them again."""
    callbacks = []
    for layer in layers:
        X, callback = layer(X, is_train=False)
        callbacks.append(callback)
    return steps.play_back(callbacks, dY)
