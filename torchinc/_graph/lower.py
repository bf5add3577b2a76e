"""Turning layers into a graph.

A lowering never sees its layer. It asks the builder for children, settings and parameters, and each
answer becomes a guard, so the graph can't depend on anything that isn't checked. An answer and its
guard come from one reading of the layer, which another thread may be editing.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, NoReturn, TypeVar

from ..backends._boundary import boundary
from ..model import Model
from . import guards
from .guards import ABSENT, LOWERINGS, Backend, Guards, Lowering
from .ir import FLOATS, IDS, KEYS, OBJECTS, Batch, Node, Operation, Sequences, Value

_Lower = TypeVar("_Lower", bound=Callable[..., Batch])
_ATTRS, _DIMS = attrgetter("_attrs"), attrgetter("_dims")
_NEVER_FOUND = object()
_MAX_DEPTH = 100  # Well within Python's limit on recursion.

Path = tuple[int | str, ...]


def lowering(
    forward: Callable, *methods: str, why_export_only: str = ""
) -> Callable[[_Lower], _Lower]:
    """Register `lower(graph, X) -> Y` as what a layer with this forward function computes.

    methods: those of `Ops` that `forward` calls. If one is replaced, the layer runs on its own.
    why_export_only: if there is a reason, the layer always runs on its own until it is exported.
    """

    def register(lower: _Lower) -> _Lower:
        LOWERINGS.add(Lowering(forward, lower, frozenset(methods), why_export_only))
        return lower

    return register


class Refusal(Exception):
    """A layer can't be part of a graph. Its path leads to it from the root, child by child."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason


def layer_at(root: Model, path: Path) -> Model:
    for position in path:
        root = root.layers[position] if isinstance(position, int) else root.get_ref(position)
    return root


class Builder:
    """Collects the nodes of a root's children. With no backend, the graph is for export."""

    def __init__(self, root: Model, is_train: bool, backend: Backend | None) -> None:
        self.is_train, self.is_for_export = is_train, backend is None
        self.ops = Value(OBJECTS)  # For operations that draw masks, or read from Docs.
        self.nodes: list[Node] = []
        self.parameters: list[Value] = []
        self.layers, self._children = [root], [list(root.layers)]
        self.guards = Guards(len(self._children[0]), [], [], [])
        self.layers_at_work: set[int] = set()  # Those that added a node themselves.
        self.padded_with_zeros: set[Value] = set()  # Data that a layer has only just padded.
        self._backend, self._current = backend, 0
        self._path: Path = ()
        self._computed: dict[Hashable, tuple[Value, ...]] = {}

    def find_lowering(self, layer: Any) -> Lowering | str:
        return guards.find_lowering(layer, self._backend)

    def refuse(self, reason: str) -> NoReturn:
        raise Refusal(self._path, reason)

    def require(self, condition: Any, otherwise: str) -> None:
        """Refuse whatever is uncertain. The layers then run, and give bad input its usual error."""
        if not condition:
            self.refuse(otherwise)

    @property
    def children(self) -> range:
        return range(len(self._children[self._current]))

    def child(self, position: int | str, X: Batch) -> Batch:
        """Lower the child at a position, or the layer that a named reference points to."""
        parent, outer = self.layers[self._current], (self._current, self._path)
        self.require(isinstance(position, str) or position in self.children, "it lacks a child")
        self.require(len(self._path) < _MAX_DEPTH, "it is nested too deeply")
        siblings = self._children[self._current]
        layer: Any = (
            parent.maybe_get_ref(position) if isinstance(position, str) else siblings[position]
        )
        found = self.find_lowering(layer)
        forward, children = (
            (None, []) if isinstance(found, str) else (found.forward, [*layer.layers])
        )
        guard = guards.LayerGuard(self._current, position, forward, found, len(children))
        self.guards.layers.append(guard)
        self._current, self._path = len(self.layers), (*self._path, position)
        self.layers.append(layer)
        self._children.append(children)
        if isinstance(found, str):
            self.refuse(found)
        Y = found.lower(self, X)
        self._current, self._path = outer
        return Y

    def rowwise_child(self, position: int, X: Value) -> Value:
        """Lower a child that has to treat each row on its own, and all equal rows alike."""
        start = len(self.nodes)
        Y = self.child(position, X)
        is_rowwise = all(
            (node.operation.is_rowwise and not node.reach)
            or (node.operation.is_random and self.is_for_export)  # Whose masks are torch's anyway.
            for node in self.nodes[start:]
        )
        self.require(is_rowwise, "its child looks at neighbouring rows, or draws dropout masks")
        return self.same_rows(Y, X)

    def attr(self, name: str, default: Any = ABSENT) -> Any:
        """An attribute made of numbers, strings, None, tuples, lists and slices."""
        value = self._setting(_ATTRS, name)
        self.require(value is not ABSENT or default is not ABSENT, f"it has no attribute '{name}'")
        return default if value is ABSENT else value

    def number(self, name: str) -> float:
        value = self.attr(name)
        self.require(hasattr(value, "__float__"), f"its attribute '{name}' is not a number")
        return float(value)

    def count(self, name: str, least: int = 0) -> int:
        """An attribute that is a whole number."""
        return self._whole(name, self.attr(name), least)

    def dim(self, name: str) -> int:
        return self._whole(name, self._setting(_DIMS, name), 1)

    def _whole(self, name: str, value: Any, least: int) -> int:
        fits = hasattr(value, "__index__") and value >= least
        self.require(fits, f"its '{name}' is not a whole number of at least {least}")
        return int(value)

    def _setting(self, table: Callable[[Model], dict[str, Any]], name: str) -> Any:
        stored = table(self.layers[self._current]).get(name, ABSENT)
        value = _with_lists_copied(stored)
        frozen = guards.frozen(value)
        same_object = stored if frozen is not ABSENT and _is_immutable(value) else _NEVER_FOUND
        self.guards.settings.append(
            guards.SettingGuard(self._current, table, name, same_object, frozen)
        )
        self.require(frozen is not ABSENT, f"its attribute '{name}' is not a plain value")
        return value

    def parameter(self, name: str, axes: int) -> Value:
        """A float32 parameter. If it has more axes than these, the first ones are merged."""
        layer = self.layers[self._current]
        stored = guards.usable_shape(layer, name, boundary(layer.ops))
        if stored is None:
            self.guards.parameters.append(guards.ParameterGuard(self._current, name, None, None))
            self.refuse(f"its parameter '{name}' is unset, empty or not float32")
        merged = max(len(stored) - axes + 1, 1)
        shape = (math.prod(stored[:merged]), *stored[merged:])
        in_graph = None if shape == stored else shape
        self.guards.parameters.append(guards.ParameterGuard(self._current, name, stored, in_graph))
        self.parameters.append(Value(FLOATS, None, shape))
        self.require(len(shape) == axes, f"its parameter '{name}' has too few axes")
        return self.parameters[-1]

    def add(
        self, operation: Operation, inputs: Sequence[Value], *outputs: Value, **options: Any
    ) -> tuple[Value, ...]:
        """Add a node, or find the outputs of an equal one. The options have to be hashable."""
        self.layers_at_work.add(self._current)
        key = operation, tuple(inputs), tuple(options.items())
        # What comes from Docs or lengths is shared, so that branches agree on their rows.
        if key not in self._computed or operation.is_random or operation.is_rowwise:
            self.nodes.append(Node(operation, tuple(inputs), outputs, options))
            self._computed[key] = outputs
        return self._computed[key]

    def apply(
        self, operation: Operation, X: Value, *others: Value, width: int = 0, **options: Any
    ) -> Value:
        """Add a node that gives floats with X's rows, and with X's width unless one is given."""
        Y = Value(FLOATS, X.rows, (width,) if width else X.shape)
        return self.add(operation, (X, *others), Y, **options)[0]

    def floats(self, X: Batch, width: int | None = None) -> Value:
        """X, which has to be a float32 matrix."""
        is_matrix = isinstance(X, Value) and X.dtype == FLOATS and len(X.shape) == 1
        self.require(is_matrix, "its input is not a float32 matrix")
        self.require(width in (None, X.width), f"its input is {X.width} wide, and not {width}")
        return X

    def ids(self, X: Batch, axes: int) -> Value:
        fits = isinstance(X, Value) and X.dtype in (IDS, KEYS) and len(X.shape) == axes - 1
        self.require(fits, f"its input is not a {axes}-d array of integers")
        return X

    def sequences(self, X: Batch, *forms: str) -> Sequences:
        fits = isinstance(X, Sequences) and X.form in forms
        self.require(fits, f"its input is not sequences in the form {' or '.join(forms)}")
        return X

    def same_rows(self, Y: Batch, X: Value) -> Value:
        self.require(isinstance(Y, Value) and Y.rows == X.rows, "its child changes the rows")
        return Y


def _with_lists_copied(value: Any) -> Any:
    kind = type(value)
    return kind(map(_with_lists_copied, tuple(value))) if kind in (list, tuple) else value


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return type(value) is not list
