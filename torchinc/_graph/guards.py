"""What a kept graph depends on, and checking on each call that all of it still holds.

Layers are known by their place in the tree, so guards keep none alive.
"""

from collections.abc import Callable
from numbers import Number
from typing import Any, NamedTuple

import torch
from numpy import ndarray
from torch import Tensor

from .._arrays.bridge import is_array
from .._arrays.host import readable
from ..backends import Ops
from ..backends._boundary import HOST, Boundary, boundary
from ..model import Model
from ..model._observers import callback_of, past_idle_observers
from .definitions import Backend, Definition, find_definition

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
    forward: Callable | None  # Only if it has a definition: a user's function may hold the model.
    found: Definition | str
    children: int


class SettingGuard(NamedTuple):
    layer: int
    read: Callable[[Model, str], Any]
    name: str
    same_object: Any  # If the value is immutable, so that finding it again is enough.
    value: Any  # As `frozen` gives it.


class ParameterGuard(NamedTuple):
    layer: int
    name: str
    shape: tuple[int, ...] | None  # None if the parameter was of no use.
    shape_in_graph: tuple[int, ...] | None  # If that is another.


class Bound(NamedTuple):
    """What a graph's guards have found in the model, for one call."""

    layers: list[Model]
    numbers: list[Any]
    parameters: list[Tensor]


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

    def bind(self, root: Model, ops: Ops, backend: Backend) -> Bound | None:
        """None if the model has been edited."""
        layers = self._layers(root, ops, backend)
        if layers is None:
            return None
        for index, read, name, same_object, value in self.settings:
            found = read(layers[index], name)
            if found is not same_object and frozen(found) != value:
                return None
        numbers = [layers[index].attrs.get(name) for index, name in self.numbers]
        tensors = self._tensors(layers, boundary(ops))
        return None if tensors is None else Bound(layers, numbers, tensors)

    def _layers(self, root: Model, ops: Ops, backend: Backend) -> list[Model] | None:
        layers, families = [root], [root.layers]
        if len(families[0]) != self.children:
            return None
        for parent, position, forward, found, children in self.layers:
            layer: Any
            if isinstance(position, int):
                layer = families[parent][position]
            else:
                layer = layers[parent].maybe_get_ref(position)
            is_usual = (
                type(layer) is Model
                and layer.ops is ops
                and (
                    (func := callback_of(layer)) is forward or past_idle_observers(func) is forward
                )
            )
            if not is_usual and find_definition(layer, backend) != found:
                return None
            families.append([] if forward is None else layer.layers)
            if len(families[-1]) != children:
                return None
            layers.append(layer)
        return layers

    def _tensors(self, layers: list[Model], crossing: Boundary) -> list[Tensor] | None:
        """Made anew for each call: kept tensors would keep replaced weights alive."""
        tensors, is_host = [], crossing is HOST
        for index, name, shape, shape_in_graph in self.parameters:
            if shape is None:
                if usable_shape(layers[index], name, crossing) is not None:
                    return None
                continue
            array: Any = layers[index].maybe_get_param(name)
            if getattr(array, "shape", None) != shape:
                return None
            array = array.reshape(shape_in_graph) if shape_in_graph else array
            # A call converts dozens, and the boundary's own checks would double the cost.
            tensor = (
                readable(array) if is_host and type(array) is ndarray else crossing.tensor(array)
            )
            if tensor.dtype is not torch.float32:
                return None
            tensors.append(tensor)
        return tensors


def usable_shape(layer: Model, name: str, crossing: Boundary) -> tuple[int, ...] | None:
    """A parameter's shape, or None unless it is a float32 array with some values."""
    array = layer.maybe_get_param(name)
    if array is None or not is_array(array) or 0 in array.shape:
        return None
    return tuple(array.shape) if crossing.tensor(array).dtype is torch.float32 else None
