"""Turning layers into a graph.

A definition never sees its layer. It asks the tracer for children, settings and parameters, and
each answer becomes a guard, so the graph can't depend on anything that isn't checked. An answer and
its guard come from one reading of the layer, which another thread may be editing.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, NoReturn

from ..model import Model
from ..model._views import merged
from . import guards
from .definitions import Backend, Definition, find_definition
from .guards import ABSENT, Guards
from .ir import FLOATS, IDS, KEYS, NUMBER, OBJECTS, Bag, Batch, Node, Operation, Sequences, Value

_NEVER_FOUND = object()
_MAX_DEPTH = 100  # Well within Python's limit on recursion.

Path = tuple[int | str, ...]


class Refusal(Exception):
    """A layer can't be part of a graph. Its path leads to it from the root, child by child."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason


class Uninitialized(Refusal):
    """A layer lacks its weights."""


def layer_at(root: Model, path: Path) -> Model:
    for position in path:
        root = root.layers[position] if isinstance(position, int) else root.get_ref(position)
    return root


class Tracer:
    """Collects the nodes of a root's children. With no backend, the graph is for export."""

    takes_any_attribute = False  # True where the graph is never checked against its model again.

    def __init__(self, root: Model, is_train: bool, backend: Backend | None) -> None:
        self.is_train, self.is_for_export = is_train, backend is None
        self.ops = Value(OBJECTS)  # For operations that draw masks, or read from Docs.
        self.nodes: list[Node] = []
        self.numbers: list[Value] = []
        self.parameters: list[Value] = []
        self.layers, self._children = [root], [list(root.layers)]
        self.guards = Guards(len(self._children[0]), [], [], [], [])
        self.layers_with_nodes: set[int] = set()
        self.padded_with_zeros: set[Value] = set()  # Data that a layer has only just padded.
        self._backend, self._current = backend, 0
        self._path: Path = ()
        self._computed: dict[Hashable, tuple[Value, ...]] = {}

    def find_definition(self, layer: Any) -> Definition | str:
        return find_definition(layer, self._backend)

    # What a layer's definition may call. `Eager`, in layers/_definition.py, describes each.

    def attr(self, name: str, default: Any = ABSENT) -> Any:
        """It has to be made of numbers, strings, None, tuples, lists and slices."""
        value = self._setting("_attrs", name)
        self.require(value is not ABSENT or default is not ABSENT, f"it has no attribute '{name}'")
        return default if value is ABSENT else value

    def number(self, name: str) -> float:
        value = self.attr(name)
        self.require(hasattr(value, "__float__"), f"its attribute '{name}' is not a number")
        return float(value)

    def count(self, name: str, least: int | None = 0) -> int:
        return self._whole(name, self.attr(name), least)

    def dim(self, name: str) -> int:
        return self._whole(name, self._setting("_dims", name), 1)

    def rate(self, name: str) -> Value | None:
        """It is an input of the graph, so a schedule can change it without a new graph."""
        is_nonzero = self.guarded(_is_nonzero_number, name)
        self.require(is_nonzero is not None, f"its attribute '{name}' is not a number")
        if not is_nonzero:
            return None
        self.guards.numbers.append((self._current, name))
        self.numbers.append(Value(NUMBER))
        return self.numbers[-1]

    def param(self, name: str, axes: int | None = None) -> Value:
        """It has to be float32."""
        layer = self.layers[self._current]
        stored = guards.usable_shape(layer, name)
        if stored is None:
            table = partial(_Reading, guards.usable_shape)
            stays_none = {"value": _NEVER_FOUND, "same_object": None, "same_items": None}
            self.guards.settings.append(
                guards.SettingGuard(self._current, table, name, **stays_none)
            )
            if not layer.has_param(name):
                raise Uninitialized(self._path, f"its parameter '{name}' is unset")
            self.refuse(f"its parameter '{name}' is empty or not float32")
        shape = merged(stored, axes)
        in_graph = None if shape == stored else axes
        self.guards.parameters.append(guards.ParameterGuard(self._current, name, stored, in_graph))
        self.parameters.append(Value(FLOATS, None, shape))
        self.require(axes in (None, len(shape)), f"its parameter '{name}' has too few axes")
        return self.parameters[-1]

    def apply(self, operation: Operation, X: Batch, *others: Any, **options: Any) -> Any:
        if operation.trace is None:
            return self.add_rows(operation, self.floats(X), *others, **options)
        return operation.trace(self, X, *others, **options)

    def combine(self, operation: Operation, Xs: Batch, *others: Any, **options: Any) -> Any:
        self.require(type(Xs) in (tuple, Bag), "its input is not a tuple")
        return self.apply(operation, Xs, *others, **options)

    constant = apply

    def is_ragged(self, X: Batch) -> bool:
        return isinstance(X, Sequences)

    def unpack(self, X: Batch) -> tuple[Value, Value]:
        return self.sequences(X, "ragged").data, X.lengths

    def pack(self, rows: Value, lengths: Value) -> Batch:
        return Sequences("ragged", rows, lengths)

    def child(self, position: int | str, X: Batch) -> Batch:
        parent, outer = self.layers[self._current], (self._current, self._path)
        self.require(isinstance(position, str) or position in self.children, "it lacks a child")
        self.require(len(self._path) < _MAX_DEPTH, "it is nested too deeply")
        siblings = self._children[self._current]
        layer: Any = (
            parent.maybe_get_ref(position) if isinstance(position, str) else siblings[position]
        )
        found = self.find_definition(layer)
        forward, children = (
            (None, []) if isinstance(found, str) else (found.forward, [*layer.layers])
        )
        kind = Model if forward is None else type(layer)
        guard = guards.LayerGuard(self._current, position, kind, forward, found, len(children))
        self.guards.layers.append(guard)
        self._current, self._path = len(self.layers), (*self._path, position)
        self.layers.append(layer)
        self._children.append(children)
        if isinstance(found, str):
            self.refuse(found)
        Y = found.trace(self, X)
        self._current, self._path = outer
        return Y

    @property
    def children(self) -> range:
        return range(len(self._children[self._current]))

    def each_child(self, X: Batch) -> tuple[Batch, ...]:
        self.require(self.children, "it has no children")
        return tuple(self.child(position, X) for position in self.children)

    def with_child(self, position: int | str | None, X: Batch) -> tuple[Batch, Batch]:
        return X, X if position is None else self.child(position, X)

    def child_on_items(
        self, position: int, Xs: Batch, indices: Iterable[int] | None = None
    ) -> tuple[Batch, ...]:
        self.require(type(Xs) is tuple, "its input is not a tuple")
        items = list(Xs)
        for index in range(len(Xs)) if indices is None else indices:
            self.require(-len(Xs) <= index < len(Xs), "its input is too short")
            items[index] = self.child(position, Xs[index])
        return tuple(items)

    # For the operations' own checks and nodes, and for layers that trace themselves by hand.

    def refuse(self, reason: str) -> NoReturn:
        raise Refusal(self._path, reason)

    def require(self, condition: Any, otherwise: str) -> None:
        """Refuse whatever is uncertain. The layers then run, and give bad input its usual error."""
        if not condition:
            self.refuse(otherwise)

    def guarded(self, read: Callable[[Model, str], Any], name: str) -> Any:
        """`read(layer, name)`, which from now on has to give the same."""
        return self._setting(partial(_Reading, read), name)

    def _setting(self, table: guards.Table, name: str) -> Any:
        layer = self.layers[self._current]
        stored = (getattr(layer, table) if isinstance(table, str) else table(layer)).get(
            name, ABSENT
        )
        value = _with_lists_copied(stored)
        frozen = guards.frozen(value)
        same_object = stored if frozen is not ABSENT and _is_immutable(value) else _NEVER_FOUND
        is_flat_list = type(value) is list and all(map(_is_immutable, value))
        same_items = value.copy() if is_flat_list and frozen is not ABSENT else None
        self.guards.settings.append(
            guards.SettingGuard(self._current, table, name, frozen, same_object, same_items)
        )
        advice = "make it a number, a string, or a tuple or list of those"
        is_usable = frozen is not ABSENT or self.takes_any_attribute
        self.require(is_usable, f"its attribute '{name}' could change unseen; {advice}")
        return value

    def add(
        self, operation: Operation, inputs: Sequence[Value], *outputs: Value, **options: Any
    ) -> tuple[Value, ...]:
        """Add a node, or find the outputs of an equal one. The options have to be hashable."""
        if self._backend and (replaced := self._backend.replaced & operation.methods):
            self.refuse(f"Ops.{min(replaced)} has been replaced")
        self.layers_with_nodes.add(self._current)
        key = operation, tuple(inputs), tuple(options.items())
        # What comes from Docs or lengths is shared, so that branches agree on their batch_dim.
        if key not in self._computed or operation.is_random or operation.is_rowwise:
            self.nodes.append(Node(operation, tuple(inputs), outputs, options))
            self._computed[key] = outputs
        return self._computed[key]

    def add_rows(
        self, operation: Operation, X: Value, *others: Value, width: int = 0, **options: Any
    ) -> Value:
        """Add a node that gives floats with X's rows, and with X's width unless one is given."""
        Y = Value(FLOATS, X.batch_dim, (width,) if width else X.shape)
        return self.add(operation, (X, *others), Y, **options)[0]

    def rowwise_child(self, position: int, X: Value) -> Value:
        """Trace a child that has to treat each row on its own, and all equal rows alike."""
        start = len(self.nodes)
        Y = self.child(position, X)
        is_rowwise = all(
            not node.reach
            if node.operation.is_rowwise
            # An exported module's masks are torch's anyway.
            else node.operation.is_random
            and self.is_for_export
            and not node.operation.may_mix_sequences
            for node in self.nodes[start:]
        )
        self.require(is_rowwise, "its child may look at other rows, or draws dropout masks")
        return self.same_rows(Y, X)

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
        is_same = isinstance(Y, Value) and Y.batch_dim == X.batch_dim
        self.require(is_same, "its child changes the rows")
        return Y

    def _whole(self, name: str, value: Any, least: int | None) -> int:
        self.require(hasattr(value, "__index__"), f"its '{name}' is not a whole number")
        self.require(least is None or value >= least, f"its '{name}' is less than {least}")
        return int(value)


class _Reading(NamedTuple):
    """A function of a layer and a name, as a table of that layer's."""

    read: Callable[[Model, str], Any]
    layer: Model

    def get(self, name: str, default: Any) -> Any:
        return self.read(self.layer, name)


def _is_nonzero_number(layer: Model, name: str) -> bool | None:
    """None for an attribute that is set, but not to a number."""
    value = layer.attrs.get(name)
    return bool(value) if value is None or isinstance(value, Real) else None


def _with_lists_copied(value: Any) -> Any:
    kind = type(value)
    return kind(map(_with_lists_copied, tuple(value))) if kind in (list, tuple) else value


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return type(value) is not list
