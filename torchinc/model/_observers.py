"""Putting code around a node's callbacks, in place."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from . import Model

ModelT = TypeVar("ModelT", bound=Model)
callback_of = attrgetter("_func")  # A layer's forward function, with any observers around it.


class Observer:
    """A forward function that only watches the one within it, so fusion may look through it."""

    def __init__(self, inner: Callable) -> None:
        self.__wrapped__ = inner

    def needs_each_call(self) -> bool:
        """Whether the node has to run on its own just now."""
        return True

    def wants_stages(self) -> bool:
        """Whether a combinator that takes a list has to run on its own, with blocks inside it."""
        return False

    def around_block(self, block: Callable, layers: Sequence[Model]) -> Callable:
        """What to call in place of a fused `block(X, is_train)` of these layers, ours the first."""
        return block


def looked_through(forward: Any) -> tuple[Any, list[Observer]]:
    """The forward function within any observers, and those observers, from the outside in."""
    observers = []
    while isinstance(forward, Observer):
        observers.append(forward)
        forward = forward.__wrapped__
    return forward, observers


def past_idle_observers(forward: Any) -> Any:
    """The forward function within any observers, or the first of those that needs each call."""
    while isinstance(forward, Observer) and not forward.needs_each_call():
        forward = forward.__wrapped__
    return forward


def forward_of(layer: Model) -> Any:
    """What the layer runs, apart from its observers."""
    return looked_through(layer._func)[0]


def instrument(layer: ModelT, forward: Callable, init: Callable | None = None) -> ModelT:
    """Route the node's calls through these functions, which get the old callback first.

    Nothing here refers to the node itself, so it can still be copied and pickled.
    """
    wrapped: Any = partial(forward, layer._func)
    wrapped.__wrapped__ = layer._func  # Data validation reads the annotations from here.
    layer.replace_callbacks(wrapped, init=layer.init if init is None else partial(init, layer.init))
    return layer
