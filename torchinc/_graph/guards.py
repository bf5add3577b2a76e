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
    shape_in_graph: tuple[int, ...] | None  # If that is another.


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
        source = Source()
        known = source.name

        def require(condition: str) -> None:
            source.lines.append(f"if not ({condition}): return None")

        require(f"len(children0 := layer0.layers) == {self.children}")
        for index, guard in enumerate(self.layers, 1):
            layer, kind = f"layer{index}", known(guard.kind)
            if isinstance(guard.position, str):
                found = f"layer{guard.parent}.maybe_get_ref({known(guard.position)})"
            else:
                found = f"children{guard.parent}[{guard.position}]"
            source.lines.append(f"{layer} = {found}")
            same = [f"type({layer}) is {kind}", f"{layer}._func is {known(guard.forward)}"]
            same.append(f"{layer}.ops is ops")
            if guard.kind is not Model:
                same.append(f"{kind}.__call__ is {known(STOCK_CALL)}")
            asked = f"{known(self.layers)}[{index - 1}].holds({layer}, ops, {known(backend)})"
            require(f"{' and '.join(same)} or {asked}")
            if guard.forward is not None:
                require(f"len(children{index} := {layer}.layers) == {guard.children}")
        for index, (owner, table, name, _, same_object, _) in enumerate(self.settings):
            entries = (
                f"layer{owner}.{table}" if type(table) is str else f"{known(table)}(layer{owner})"
            )
            setting = f"{entries}.get({known(name)}, {known(ABSENT)})"
            asked = f"{known(self.settings)}[{index}].holds(setting)"
            require(f"(setting := {setting}) is {known(same_object)} or {asked}")
        layers = ", ".join(f"layer{index}" for index in range(len(self.layers) + 1))
        numbers = ", ".join(f"layer{i}.attrs.get({known(name)})" for i, name in self.numbers)
        wanted = known(list(map(tuple, self.parameters)))  # Plain tuples unpack in half the time.
        source.lines.append(f"tensors = {known(float32_params)}(layers := [{layers}], {wanted})")
        source.lines.append(f"return None if tensors is None else (layers, [{numbers}], tensors)")
        return source.function(["layer0", "ops"])


def usable_shape(layer: Model, name: str) -> tuple[int, ...] | None:
    """A parameter's shape, or None unless it is a float32 array with some values."""
    tensor = float32_param(layer, name)
    return tuple(tensor.shape) if tensor is not None and tensor.numel() else None
