"""What a kept graph depends on, and checking on each call that all of it still holds.

Layers are known by their place in the tree, so guards keep none alive.
"""

from collections.abc import Callable
from numbers import Number
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from numpy import ndarray
from torch import Tensor

from .._arrays.bridge import is_array
from .._arrays.host import readable
from ..backends import Ops
from ..backends._base import is_equivalent
from ..backends._boundary import HOST, Boundary, boundary
from ..model import Model
from ..model._observers import Observer, forward_of, past_idle_observers

ABSENT = object()
_MODEL_CALL, _GET_PARAM = Model.__call__, Model.get_param
_METHOD_NAMES = tuple(name for name in dir(Ops) if name[0] != "_" and callable(getattr(Ops, name)))
_STOCK_METHODS = {name: getattr(Ops, name) for name in _METHOD_NAMES}


class Lowering(NamedTuple):
    forward: Callable
    lower: Callable
    methods: frozenset[str]  # Those of `Ops` that the forward function calls, and the graph won't.
    why_export_only: str = ""


class Lowerings:
    """Each forward function's lowering."""

    def __init__(self) -> None:
        self._by_id: dict[int, Lowering] = {}  # A user's function may not be hashable.
        self.get = self._by_id.get
        self._bypassed = {"gemm": Ops.gemm, "affine": Ops.affine}
        self._index()

    def add(self, lowering: Lowering) -> None:
        self._by_id[id(lowering.forward)] = lowering
        self._bypassed = self._bypassed | {name: _STOCK_METHODS[name] for name in lowering.methods}
        self._index()

    def _index(self) -> None:
        self._stock = attrgetter(*self._bypassed), tuple(self._bypassed.values())

    def replaced_methods(self, ops: Any) -> frozenset[str]:
        """Those that a graph would bypass, and that a subclass or a patch has changed."""
        methods_of, stock = self._stock
        if methods_of(type(ops)) == stock and self._bypassed.keys().isdisjoint(vars(ops)):
            return frozenset()
        return frozenset(
            name
            for name, method in self._bypassed.items()
            if name in vars(ops)
            or not (getattr(type(ops), name) is method or is_equivalent(ops, name))
        )


LOWERINGS = Lowerings()


class Backend(NamedTuple):
    """What a graph depends on in an `Ops` object."""

    kind: type
    device: torch.device
    replaced: frozenset[str]


def backend_of(ops: Any) -> Backend | None:
    """None for another library's Ops, or while a method of `Model` that graphs skip is patched."""
    is_patched = Model.__call__ is not _MODEL_CALL or Model.get_param is not _GET_PARAM
    if is_patched or not isinstance(ops, Ops):
        return None
    return Backend(type(ops), boundary(ops).device, LOWERINGS.replaced_methods(ops))


def find_lowering(layer: Any, backend: Backend | None) -> Lowering | str:
    """The layer's lowering, or why it has none. With no backend, the graph is for export."""
    is_exported_subclass = backend is None and type(layer).__call__ is _MODEL_CALL
    if type(layer) is not Model and not is_exported_subclass:
        return "it is not a plain torchinc Model"
    forward = forward_of(layer) if backend is None else past_idle_observers(layer._func)
    if isinstance(forward, Observer):
        return "a profiler is watching each of its calls"
    found = LOWERINGS.get(id(forward))
    if found is None:
        return "its forward function has no lowering"
    if backend is not None:
        if found.why_export_only:
            return found.why_export_only
        if backend_of(layer.ops) != backend:
            return "its Ops differ from its neighbours'"
        if replaced := found.methods & backend.replaced:
            return f"Ops.{min(replaced)} has been replaced"
    return found


def frozen(value: Any) -> Any:
    """A setting in a form that compares exactly and can't change, or ABSENT if it has none."""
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
    forward: Callable | None  # Only if it has a lowering: a user's function may hold the model.
    found: Lowering | str
    children: int


class SettingGuard(NamedTuple):
    layer: int
    table: Callable[[Model], dict[str, Any]]
    name: str
    same_object: Any  # If the value is immutable, so that finding it again is enough.
    value: Any  # As `frozen` gives it.


class ParameterGuard(NamedTuple):
    layer: int
    name: str
    shape: tuple[int, ...] | None  # None if the parameter was of no use.
    shape_in_graph: tuple[int, ...] | None  # If that is another.


class Guards(NamedTuple):
    children: int  # The root's.
    layers: list[LayerGuard]
    settings: list[SettingGuard]
    parameters: list[ParameterGuard]

    def packed(self) -> "Guards":
        """With plain tuples in the lists, which Python unpacks in half the time."""
        lists: list[Any] = [list(map(tuple, each)) for each in self[1:]]
        return Guards(self.children, *lists)

    def bind(
        self, root: Model, ops: Ops, backend: Backend
    ) -> tuple[list[Model], list[Tensor]] | None:
        """The guarded layers and their parameters as they are now, or None after an edit."""
        layers = self._layers(root, ops, backend)
        if layers is None:
            return None
        for index, table, name, same_object, value in self.settings:
            found = table(layers[index]).get(name, ABSENT)
            if found is not same_object and frozen(found) != value:
                return None
        tensors = self._tensors(layers, boundary(ops))
        return None if tensors is None else (layers, tensors)

    def _layers(self, root: Model, ops: Ops, backend: Backend) -> list[Model] | None:
        if len(root._layers) != self.children:
            return None
        layers = [root]
        for parent, position, forward, found, children in self.layers:
            owner: Any = layers[parent]
            layer = owner._layers[position] if type(position) is int else owner._refs.get(position)
            is_usual = (
                type(layer) is Model
                and layer.ops is ops
                and (layer._func is forward or past_idle_observers(layer._func) is forward)
            )
            if not is_usual and find_lowering(layer, backend) != found:
                return None
            if forward is not None and len(layer._layers) != children:
                return None
            layers.append(layer)
        return layers

    def _tensors(self, layers: list[Model], crossing: Boundary) -> list[Tensor] | None:
        """Made anew for each call: kept tensors would keep replaced weights alive."""
        tensors, is_host = [], crossing is HOST
        for index, name, shape, shape_in_graph in self.parameters:
            layer = layers[index]
            if shape is None:
                if usable_shape(layer, name, crossing) is not None:
                    return None
                continue
            # Faster than `Model.get_param`, which `backend_of` has found to be unpatched.
            is_set = layer._has_params.get(name)
            array: Any = layer._params.get_param(layer.id, name) if is_set else None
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
    array = layer.get_param(name) if layer.has_param(name) else None
    if array is None or not is_array(array) or not array.shape or 0 in array.shape:
        return None
    return tuple(array.shape) if crossing.tensor(array).dtype is torch.float32 else None
