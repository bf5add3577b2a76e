"""What one node of a model holds: dimensions, parameters, gradients, references and children."""

from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar

from .._arrays.bridge import Array
from .._plumbing.warning import warn_caller
from ..backends import Ops, ParamServer
from ..shims import Shim

_ModelT = TypeVar("_ModelT")  # The type of the other nodes, which is defined on top of this one.


def _read_only(field: str, doc: str) -> Any:
    return property(attrgetter(field), doc=doc)


def _is_set(table: dict[str, Any], name: str) -> bool | None:
    if name not in table:
        return False
    return None if table[name] is None else True


class ModelBase(Generic[_ModelT]):
    """Each `has_*` method gives True if the name is set, None if it is declared but unset, and
    False if it is unknown."""

    # Pickles and spaCy's plugins name these, which but for `_former_ids` are thinc's.
    __slots__ = (
        "__weakref__",
        "_attrs",
        "_dims",
        "_former_ids",
        "_func",
        "_has_params",
        "_layers",
        "_params",
        "_refs",
        "_shims",
        "id",
        "init",
        "name",
        "ops",
    )

    name: str
    id: int
    ops: Ops
    init: Any
    _former_ids: tuple[int, ...]  # Only on a deep copy, or an unpickled model with a new id.
    _func: Any
    _attrs: dict[str, Any]
    _dims: dict[str, int | None]
    _has_params: dict[str, bool | None]
    _layers: list[Any]
    _params: ParamServer
    _refs: dict[str, Any]
    _shims: list[Shim]

    # With getters in C, as walks of the tree read them for every layer.
    layers: list[_ModelT] = _read_only("_layers", "The children. Edit the list to change them.")
    shims: list[Shim] = _read_only("_shims", "The wrapped models of other frameworks.")
    attrs: dict[str, Any] = _read_only(
        "_attrs", "Settings, which are saved with the model where they can be serialized."
    )

    def walk(self, *, order: str = "bfs") -> Iterator[_ModelT]:
        """Each node once, in "bfs", "dfs_pre" or "dfs_post" order."""
        if order == "bfs":
            return _breadth_first(self)
        if order in ("dfs_pre", "dfs_post"):
            return _depth_first(self, parents_first=order == "dfs_pre")
        raise ValueError(f"Invalid order {order!r}, must be one of: bfs, dfs_pre, dfs_post")

    def _required(self, kind: str, table: dict[str, Any], name: str) -> Any:
        value = table.get(name)
        if value is None:
            problem = f"Cannot get {kind} '{name}' for model '{self.name}'"
            raise ValueError(f"{problem}: value unset") if name in table else KeyError(problem)
        return value

    @property
    def dim_names(self) -> tuple[str, ...]:
        return tuple(self._dims)

    def has_dim(self, name: str) -> bool | None:
        return _is_set(self._dims, name)

    def get_dim(self, name: str) -> int:
        return self._dims.get(name) or self._required("dimension", self._dims, name)

    def maybe_get_dim(self, name: str) -> int | None:
        return self._dims.get(name)

    def set_dim(self, name: str, value: int, *, force: bool = False) -> None:
        """Set a dimension. Changing one takes `force`, and only works before there are weights."""
        if name not in self._dims:
            raise KeyError(f"Cannot set unknown dimension '{name}' for model '{self.name}'.")
        current = self._dims[name]
        may_change = force and not any(self._has_params.values())
        if current is not None and current != value and not may_change:
            raise ValueError(
                f"Attempt to change dimension '{name}' for model '{self.name}' "
                f"from {current} to {value}"
            )
        self._dims[name] = value

    @property
    def param_names(self) -> tuple[str, ...]:
        return tuple(self._has_params)

    def has_param(self, name: str) -> bool | None:
        return _is_set(self._has_params, name)

    def get_param(self, name: str) -> Array:
        """The parameter itself, not a copy."""
        if not self._has_params.get(name):
            if name not in self._has_params:
                raise KeyError(f"Unknown param: '{name}' for model '{self.name}'.")
            parameter = f"Parameter '{name}' for model '{self.name}'"
            if not self._params.has_param(self.id, name):
                advice = "Initialize the model, or load its weights."
                raise KeyError(f"{parameter} has not been allocated yet. {advice}")
            warn_caller(f"{parameter} is unset, and won't be saved. Using its last value.")
        return self._params.get_param(self.id, name)

    def maybe_get_param(self, name: str) -> Array | None:
        return self.get_param(name) if self._has_params.get(name) else None

    def set_param(self, name: str, value: Array | None) -> None:
        """Set a parameter, declaring it if it is new. None unsets it, and drops its gradient.

        As in thinc, `get_param` can still give the last value of an unset parameter.
        """
        if value is None:
            self._params._discard_grad((self.id, name))
        else:
            self._params.set_param(self.id, name, value)
        self._has_params[name] = None if value is None else True

    @property
    def grad_names(self) -> tuple[str, ...]:
        return tuple(filter(self.has_grad, self._has_params))

    def has_grad(self, name: str) -> bool:
        """Whether the parameter has had a gradient. After an update it still has one, of zeros."""
        return self._params.has_grad(self.id, name)

    def get_grad(self, name: str) -> Array:
        return self._params.get_grad(self.id, name)

    def maybe_get_grad(self, name: str) -> Array | None:
        return self.get_grad(name) if self.has_grad(name) else None

    def set_grad(self, name: str, value: Array) -> None:
        self._params.set_grad(self.id, name, value)

    def inc_grad(self, name: str, value: Array) -> None:
        if name not in self._has_params:
            warn_caller(f"Model '{self.name}' has no parameter '{name}' to use this gradient.")
        self._params.inc_grad(self.id, name, value)

    @property
    def ref_names(self) -> tuple[str, ...]:
        return tuple(self._refs)

    def has_ref(self, name: str) -> bool | None:
        return _is_set(self._refs, name)

    def get_ref(self, name: str) -> _ModelT:
        return self._required("reference", self._refs, name)

    def maybe_get_ref(self, name: str) -> _ModelT | None:
        return self._refs.get(name)

    def set_ref(self, name: str, value: "ModelBase | None") -> None:
        """Give a name to a node of this tree."""
        if value is not None and not any(node is value for node in self.walk()):
            raise ValueError(f"Cannot add reference '{name}' to node not in tree: '{value.name}'.")
        self._refs[name] = value


def _breadth_first(root: ModelBase) -> Iterator[Any]:
    waiting, seen = deque([root]), set()
    while waiting:
        node = waiting.popleft()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting.extend(node.layers)


def _depth_first(root: ModelBase, parents_first: bool) -> Iterator[Any]:
    waiting, seen = [(root, False)], set()
    while waiting:
        node, children_done = waiting.pop()
        if children_done:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            if parents_first:
                yield node
            else:
                waiting.append((node, True))
            waiting.extend((child, False) for child in reversed(node.layers))
