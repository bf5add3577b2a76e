"""What a kept graph depends on, and checking on each call that all of it still holds.

Layers are known by their place in the tree, so guards keep none alive.
"""

from collections.abc import Callable
from numbers import Number
from operator import is_
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from ..backends import Ops
from ..model import Model
from ..model._observers import past_idle_observers
from ..model._views import float32_param, float32_params
from .definitions import STOCK_CALL, Backend, Definition, find_definition
from .source import Source

ABSENT = object()
# The layer's field with a dict, or a function of the layer that gives something with a `get`.
Table: TypeAlias = str | Callable[[Model], Any]
# The guarded layers, numbers and parameters as they are now.
Bound: TypeAlias = tuple[list[Model], list[Any], list[Tensor]]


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

    def holds(self, layer: Any, ops: Ops, backend: Backend | None) -> bool:
        is_usual = (
            type(layer) is self.kind
            and self.kind.__call__ is STOCK_CALL
            and layer.ops is ops
            and past_idle_observers(layer._func) is self.forward
        )
        return is_usual or find_definition(layer, backend) == self.found


class SettingGuard(NamedTuple):
    layer: int
    table: Table
    name: str
    value: Any  # As `frozen` gives it.
    same_object: Any  # If the value is immutable, so that finding it again is enough.
    same_items: Any  # The same for the items of a list.

    def holds(self, setting: Any) -> bool:
        items = self.same_items
        is_as_long = type(setting) is list and items and len(setting) == len(items)
        return (is_as_long and all(map(is_, setting, items))) or frozen(setting) == self.value


class ParameterGuard(NamedTuple):
    layer: int
    name: str
    shape: tuple[int, ...]
    axes_in_graph: int | None  # If it has fewer there.


class Guards(NamedTuple):
    children: int  # The root's.
    layers: list[LayerGuard]
    settings: list[SettingGuard]
    numbers: list[tuple[int, str]]  # Each layer and attribute that the graph takes as an input.
    parameters: list[ParameterGuard]

    def binder(self, backend: Backend | None) -> Callable[[Model, Ops], Bound | None]:
        """A function of the root and its `Ops`, with a line for each guard. None means an edit.

        A line looks for the very objects that were traced, and asks its guard only if it finds
        others. So while nothing has changed, there is no Python call for a layer or a parameter.
        """
        source, layers = Source(), ["root"]
        known, lines = source.name, source.lines

        def require(same: str, guards: list[Any], index: int, arguments: str) -> None:
            lines.append(f"if not ({same} or {known(guards)}[{index}].holds({arguments})): return")

        def take_children(layer: str, count: int) -> None:
            names = "".join(f"{layer}_{position}, " for position in range(count))
            unpacking = f"try: {names} = {layer}._layers", "except ValueError: return"
            lines.extend(unpacking if count else [f"if {layer}._layers: return"])

        take_children("root", self.children)
        for index, (parent, position, kind, forward, _, children) in enumerate(self.layers):
            layers.append(layer := f"layer{index}")
            is_reference = isinstance(position, str)
            found = f".maybe_get_ref({known(position)})" if is_reference else f"_{position}"
            lines.append(f"{layer} = {layers[parent]}{found}")
            same = f"type({layer}) is {known(kind)} and {layer}._func is {known(forward)}"
            same += f" and {layer}.ops is ops"
            same += "" if kind is Model else f" and {known(kind)}.__call__ is {known(STOCK_CALL)}"
            require(same, self.layers, index, f"{layer}, ops, {known(backend)}")
            if forward is not None:
                take_children(layer, children)
        for index, (owner, table, name, _, same_object, _) in enumerate(self.settings):
            layer = layers[owner]
            entries = f"{layer}.{table}" if isinstance(table, str) else f"{known(table)}({layer})"
            lines.append(f"setting = {entries}.get({known(name)}, {known(ABSENT)})")
            require(f"setting is {known(same_object)}", self.settings, index, "setting")
        numbers = ", ".join(f"{layers[i]}._attrs.get({known(name)})" for i, name in self.numbers)
        wanted = known(list(map(tuple, self.parameters)))  # Plain tuples unpack in half the time.
        lines.append(f"layers = [{', '.join(layers)}]")
        lines.append(f"tensors = {known(float32_params)}(layers, {wanted})")
        lines.append(f"return None if tensors is None else (layers, [{numbers}], tensors)")
        return source.function(["root", "ops"])


def usable_shape(layer: Model, name: str) -> tuple[int, ...] | None:
    """A parameter's shape, or None unless it is a float32 array with some values."""
    tensor = float32_param(layer, name)
    return tuple(tensor.shape) if tensor is not None and tensor.numel() else None
