"""Turning layers into steps, where it is certain that they would do just what the steps do."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...backends import Ops
from ...backends._boundary import boundary
from ...model import Model
from ...model._observers import Observer
from .steps import Step

# Both are keyed by the `id()` of a forward function, since a user's may not be hashable. The second
# has the layers that hand a Ragged's data to their child, taking no notice of its lengths.
PATTERNS: dict[int, Callable[["Plan", Model], None]] = {}
TAKE_RAGGED: set[int] = set()

# A block stands in for these methods, so it runs only where nobody has replaced them.
_DIFFERENTIABLE = "maxout", "mish", "relu", "seq2col"
_BYPASSED = {
    name: getattr(Ops, name)
    for name in (
        *("affine", "gather_add", "gemm", "hash", "scatter_add"),
        *_DIFFERENTIABLE,
        *(f"backprop_{name}" for name in _DIFFERENTIABLE),
    )
}
_MODEL_CALL = Model.__call__


class NotFusable(Exception):
    """These layers have to run one at a time, which also gives bad input its usual error."""


def require(condition: Any) -> None:
    if not condition:
        raise NotFusable


def is_stock(ops: Ops) -> bool:
    kind = type(ops)
    return (
        Model.__call__ is _MODEL_CALL
        and {name: getattr(kind, name, None) for name in _BYPASSED} == _BYPASSED
        and vars(ops).keys().isdisjoint(_BYPASSED)
    )


class Plan:
    """The steps so far, and what the next layer's input is like."""

    def __init__(self, ops: Ops, width: int, takes_ids: bool, is_train: bool) -> None:
        self.ops, self.width, self.takes_ids, self.is_train = ops, width, takes_ids, is_train
        self.steps: list[Step] = []
        self.window = 0  # An expand_window that is waiting for the dense layer after it.

    def add(self, node: Model) -> None:
        pattern = PATTERNS.get(id(self.forward_of(node)))
        if pattern is None:
            raise NotFusable
        pattern(self, node)

    def forward_of(self, node: Model) -> Any:
        """The forward function of a node that is known to do just what that function says."""
        if type(node) is not Model:
            raise NotFusable
        if node.ops is not self.ops:
            require(
                type(node.ops) is type(self.ops)
                and boundary(node.ops).device == boundary(self.ops).device
            )
            require(vars(node.ops).keys().isdisjoint(_BYPASSED))
        forward = node._func
        while isinstance(forward, Observer):
            require(not forward.needs_each_call())
            forward = forward.__wrapped__
        return forward

    def param(self, node: Model, name: str) -> Tensor:
        try:
            tensor = boundary(self.ops).tensor(node.get_param(name))
        except KeyError:
            raise NotFusable from None
        if tensor.dtype is not torch.float32:
            raise NotFusable
        return tensor

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.width, self.takes_ids, self.window = step.width, False, 0
