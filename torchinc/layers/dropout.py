"""Dropout."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from .._plumbing.warning import warn_caller
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.elementwise import multiply
from ..model import Model
from ..types import ArrayXd, Padded, Ragged
from ._batches import map_arrays
from .noop import unchanged

InT = TypeVar("InT", bound=ArrayXd | Sequence[ArrayXd] | Ragged | Padded)


@registry.layers("Dropout.v1")
def Dropout(rate: float = 0.0) -> Model[InT, InT]:
    """In training, zero each value with probability `rate`, and scale up the rest."""
    if rate is not None and not 0 <= rate <= 1:
        effect = "nothing" if rate < 0 else "everything"
        warn_caller(f"A dropout rate is between 0 and 1. One of {rate} drops {effect}.")
    return Model("dropout", forward, attrs={"dropout_rate": rate, "is_enabled": True})


def forward(model: Model, X: InT, is_train: bool) -> tuple[InT, Callable]:
    ops, rate = model.ops, model.attrs["dropout_rate"]
    if not (is_train and rate and model.attrs["is_enabled"]):
        return X, unchanged
    masks = map_arrays(lambda array: ops.get_dropout_mask(array.shape, rate), X)
    return _masked(model, masks, X), partial(_masked, model, masks)


def _masked(model: Model, masks: Any, batch: Any) -> Any:
    return map_arrays(partial(boundary(model.ops).compute, multiply), batch, masks)


def shared_dropout(model: Model, shape: tuple[int, ...], is_train: bool) -> Callable[[Any], Any]:
    """For a layer with a "dropout_rate" of its own: a function that applies one mask, broadcast."""
    rate = model.attrs.get("dropout_rate")
    if not (is_train and rate):
        return unchanged
    return partial(_masked, model, model.ops.get_dropout_mask(shape, rate))
