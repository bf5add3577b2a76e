"""Loading a saved model: all of it, or none."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy
import srsly

from ..shims import Shim
from ..types import Shape
from ._attrs import deserialize_attr
from ._node import Node
from ._saving import saved_attrs


class _Entry(NamedTuple):
    """What was saved of one node."""

    name: str
    dims: dict[str, int | None]
    refs: dict[str, int | None]
    attrs: dict[str, bytes]
    params: dict[str, Any]
    shims: list[bytes]


def decode(data: bytes) -> Any:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"Expected a model's bytes, got {type(data).__name__}.")
    try:
        return srsly.msgpack_loads(data)
    except Exception as error:  # The array decoder raises whatever numpy makes of damaged input.
        raise ValueError(f"Cannot deserialize model: damaged or foreign data ({error})") from error


def _read_entries(message: Any, node_count: int) -> list[_Entry]:
    try:
        columns = [message[key] for key in ("nodes", "attrs", "params", "shims")]
        entries = [
            _Entry(info["name"], info["dims"], info["refs"], *rest)
            for info, *rest in zip(*columns, strict=True)
        ]
    except (TypeError, LookupError, ValueError):
        raise ValueError(
            "Cannot deserialize model: the data is not a saved model, or is from thinc before 8.0."
        ) from None
    if len(entries) != node_count:
        raise ValueError(
            "Cannot deserialize model: mismatched structure. "
            f"The data has {len(entries)} nodes, and the model {node_count}."
        )
    for position, entry in enumerate(entries):
        if not _is_well_formed(entry, node_count):
            raise ValueError(f"Cannot deserialize model: the data for node {position} is damaged.")
    return entries


def _is_well_formed(entry: _Entry, node_count: int) -> bool:
    return (
        all(map(isinstance, entry, (str, dict, dict, dict, dict, list | tuple)))
        and all(ref is None or ref in range(node_count) for ref in entry.refs.values())
        and all(
            isinstance(param, float | None) or hasattr(param, "shape")
            for param in entry.params.values()
        )
    )


def _misfits(node: Node, entry: _Entry) -> Iterator[str]:
    """Why the entry can't be loaded into the node."""
    if len(entry.shims) != len(node.shims):
        yield f"the data has {len(entry.shims)} shims, and the node {len(node.shims)}"
    for name, size in entry.dims.items():
        if size is not None and node.has_dim(name) is False:
            yield f"the node has no dimension '{name}'"
        elif size is not None and node.maybe_get_dim(name) not in (None, size):
            yield f"dimension '{name}' is {size} in the data, and {node.get_dim(name)} in the node"
    for name, saved_shape, held_shape in _reshaped_params(node, entry):
        # A parameter whose shape isn't set by the node's dimensions may have grown, as tables do.
        if set(held_shape) <= set(node._dims.values()):
            yield f"parameter '{name}' is {saved_shape} in the data, and {held_shape} in the node"


def _reshaped_params(node: Node, entry: _Entry) -> Iterator[tuple[str, Shape, Shape]]:
    for name, saved in entry.params.items():
        if saved is not None and node.has_param(name):
            shapes = numpy.shape(saved), numpy.shape(node.get_param(name))
            if shapes[0] != shapes[1]:
                yield name, *shapes


def can_load(root: Node, message: Any, strict: bool) -> bool:
    nodes = list(root.walk())
    try:
        entries = _read_entries(message, len(nodes))
    except ValueError:
        return False
    return all(_fits(node, entry, strict) for node, entry in zip(nodes, entries))


def _fits(node: Node, entry: _Entry, strict: bool) -> bool:
    """Stricter than loading: nothing may be new to the node, and no dimension unset."""
    if any(_misfits(node, entry)) or any(_reshaped_params(node, entry)):
        return False
    if entry.params.keys() - node.param_names or entry.dims.keys() - node.dim_names:
        return False
    if any(size is None and node.has_dim(name) for name, size in entry.dims.items()):
        return False
    if not strict:
        return True
    held = saved_attrs(node)
    return entry.name == node.name and all(held.get(k, v) == v for k, v in entry.attrs.items())


def load(root: Node, message: Any) -> None:
    nodes = list(root.walk())
    pairs = list(zip(nodes, _read_entries(message, len(nodes))))
    for position, (node, entry) in enumerate(pairs):
        for problem in _misfits(node, entry):
            raise ValueError(f"Cannot deserialize node {position}, '{node.name}': {problem}.")
    for node, entry in pairs:
        # Only a warning, as names are the user's to change. Those of parents follow their children.
        if entry.name != node.name and entry.params and not node.layers:
            doubt = f"Loading the weights of a '{entry.name}' layer into a '{node.name}' layer."
            warnings.warn(doubt, stacklevel=3)
    shims = [pair for node, entry in pairs for pair in zip(node.shims, entry.shims)]
    with ExitStack() as undo:
        for node, entry in pairs:
            undo.callback(_restore, node, _snapshot(node))
            _load_node(node, entry, nodes)
        for position, (shim, data) in enumerate(shims, 1):
            # A shim that fails leaves itself alone, so the last one needs no costly backup.
            if position < len(shims):
                _back_up(shim, undo)
            shim.from_bytes(data)
        undo.pop_all()


def _back_up(shim: Shim, undo: ExitStack) -> None:
    with suppress(Exception):  # A shim that is waiting to be loaded may have nothing to save.
        undo.callback(shim.from_bytes, shim.to_bytes())


def _load_node(node: Node, entry: _Entry, nodes: list[Node]) -> None:
    node.name = entry.name
    node._dims.update({name: size for name, size in entry.dims.items() if size is not None})
    node._refs.update({name: None if at is None else nodes[at] for name, at in entry.refs.items()})
    for name, data in entry.attrs.items():
        try:
            node.attrs[name] = deserialize_attr(node.attrs.get(name), data, name, node)
        except (ValueError, TypeError) as error:
            problem = f"Cannot deserialize attribute '{name}' of '{node.name}': {error}"
            raise ValueError(problem) from error
    for name, saved in entry.params.items():
        # A copy, since the saved array is the caller's, or a read-only view of their bytes.
        node.set_param(name, None if saved is None else node.ops.asarray(saved).copy())


def _tables(node: Node) -> tuple[dict[Any, Any], ...]:
    store = node._params
    return node._dims, node._refs, node._attrs, node._has_params, store._params, store._grads


def _snapshot(node: Node) -> tuple[str, list[dict[Any, Any]]]:
    return node.name, [dict(table) for table in _tables(node)]


def _restore(node: Node, snapshot: tuple[str, list[dict[Any, Any]]]) -> None:
    node.name, tables = snapshot
    for table, saved in zip(_tables(node), tables):
        table.clear()
        table.update(saved)
