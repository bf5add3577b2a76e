"""What a kept graph depends on, and checking on each call that all of it still holds.

Layers are known by their place in the tree, so guards keep none alive.
"""

from collections.abc import Callable
from numbers import Number
from operator import is_
from typing import Any, NamedTuple

from torch import Tensor

from ..backends import Ops
from ..model import Model
from ..model._observers import callback_of, past_idle_observers
from ..model._views import float32_param, float32_params
from .definitions import STOCK_CALL, Backend, Definition, find_definition

ABSENT = object()


def frozen(value: Any) -> Any:
    """A setting as something that compares exactly and can't change, or ABSENT if there is none."""
    if value is None or isinstance(value, str | Number):
        return type(value), value
    if type(value) in (tuple, list, slice):
        items = (value.start, value.stop, value.step) if type(value) is slice else value
        parts = tuple(map(frozen, items))
        return ABSENT if any(part is ABSENT for part in parts) else (type(value), parts)
    return (object, None) if value is ABSENT else ABSENT


class LayerGuard(NamedTuple):
    parent: int  # Its place among the guarded layers, where the root is 0.
    position: int | str  # Among the parent's children, or the name of the parent's reference.
    kind: Any
    forward: Callable | None  # Only if it has a definition: a user's function may hold the model.
    found: Definition | str
    children: int


class SettingGuard(NamedTuple):
    layer: int
    table: Callable[[Model], Any]  # Gives something with a dict's `get`.
    name: str
    value: Any  # As `frozen` gives it.
    same_object: Any  # If the value is immutable, so that finding it again is enough.
    same_items: Any  # The same for the items of a list.


class ParameterGuard(NamedTuple):
    layer: int
    name: str
    shape: tuple[int, ...]
    shape_in_graph: tuple[int, ...] | None  # If that is another.


class Guards(NamedTuple):
    children: int  # The root's.
    layers: list[LayerGuard]
    settings: list[SettingGuard]
    numbers: list[tuple[int, str]]  # Each layer and attribute that the graph takes as an input.
    parameters: list[ParameterGuard]

    def packed(self) -> "Guards":
        """With plain tuples in the lists, which Python unpacks in half the time."""
        lists: list[Any] = [list(map(tuple, each)) for each in self[1:]]
        return Guards(self.children, *lists)

    def bind(
        self, root: Model, ops: Ops, backend: Backend
    ) -> tuple[list[Model], list[Any], list[Tensor]] | None:
        """The guarded layers, numbers and parameters as they are now, or None after an edit.

        While nothing has changed, it makes no Python call for a layer or a parameter.
        """
        layers: list[Any] = [root]
        if len(root.layers) != self.children:
            return None
        for parent, position, kind, forward, found, children in self.layers:
            owner = layers[parent]
            is_child = type(position) is int
            layer: Any = owner.layers[position] if is_child else owner.maybe_get_ref(position)
            is_usual = (
                type(layer) is kind
                and (kind is Model or kind.__call__ is STOCK_CALL)
                and layer.ops is ops
                and (
                    (func := callback_of(layer)) is forward or past_idle_observers(func) is forward
                )
            )
            if not is_usual and find_definition(layer, backend) != found:
                return None
            if forward is not None and len(layer.layers) != children:
                return None
            layers.append(layer)
        for index, table, name, value, same_object, same_items in self.settings:
            setting = table(layers[index]).get(name, ABSENT)
            if setting is same_object:
                continue
            is_list = type(setting) is list and same_items and len(setting) == len(same_items)
            if not (is_list and all(map(is_, setting, same_items))) and frozen(setting) != value:
                return None
        numbers = []
        for index, name in self.numbers:
            numbers.append(layers[index].attrs.get(name))
        tensors = float32_params(layers, self.parameters)
        return None if tensors is None else (layers, numbers, tensors)


def usable_shape(layer: Model, name: str) -> tuple[int, ...] | None:
    """A parameter's shape, or None unless it is a float32 array with some values."""
    tensor = float32_param(layer, name)
    return tuple(tensor.shape) if tensor is not None and tensor.numel() else None
