"""Naming the two commonest causes of a failed check of gradients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._graph import find_definition
from ..layers import softmax
from ..layers._batches import data_in
from ..model import Model
from ..model._observers import forward_of, instrument
from ..types._nested import iterate_recursive
from ._copies import is_float


class WrongGradient(AssertionError):
    """A gradient differs from finite differences."""


@contextmanager
def explaining_failures(twin: Model) -> Iterator[None]:
    """Watches the hand-written layers of a model, which has to be a copy, from now on."""
    silent: list[str] = []
    for node in twin.walk():
        if isinstance(find_definition(node, None), str):
            instrument(node, partial(_noting_none, silent))
    try:
        yield
    except Exception as error:
        # A None does no harm if nothing before that layer needs a gradient. Or else anything may
        # be raised, by whichever layer is handed it.
        if silent:
            raise AssertionError(
                f"The callback of '{silent[0]}' returned None for an input of floats. It has to "
                "return that input's gradient."
            ) from error
        has_softmax = any(forward_of(node) is softmax.forward for node in twin.walk())
        if isinstance(error, WrongGradient) and has_softmax:
            raise AssertionError(
                f"{error} The model has a Softmax layer, which fails this check by design: it "
                "leaves its derivative to the loss. Check the other layers without it."
            ) from None
        raise


def _noting_none(
    silent: list[str], forward: Callable, layer: Model, X: Any, is_train: bool
) -> tuple[Any, Callable]:
    float_arrays = sum(map(is_float, data_in(X)))
    Y, callback = forward(layer, X, is_train=is_train)

    def backprop(dY: Any) -> Any:
        dX = callback(dY)
        has_none = any(True for _ in iterate_recursive(lambda each: each is None, dX))
        if has_none and len(data_in(dX)) < float_arrays:
            silent.append(layer.name)
        return dX

    return Y, backprop
