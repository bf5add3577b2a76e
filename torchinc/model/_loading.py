"""Loading a saved model: all of it, or none."""

from contextlib import ExitStack
from typing import Any

from .._plumbing.warning import warn_caller
from .._storage.decoding import refusing, unpack
from ..shims import Shim
from ..shims.shim import MismatchedWeights
from . import _entries, _fitting
from ._attrs import deserialize_attr
from ._entries import Entry
from ._node import ModelBase


def decode(data: bytes) -> Any:
    return unpack(data, "Cannot deserialize model")


def can_load(root: ModelBase, message: Any, strict: bool) -> bool:
    nodes = list(root.walk())
    try:
        entries = _entries.read(message, len(nodes))
    except ValueError:
        return False
    return all(_fitting.fits(node, entry, strict) for node, entry in zip(nodes, entries))


def load(root: ModelBase, message: Any, outer_undo: ExitStack | None = None) -> None:
    """With `outer_undo`, this is part of a larger change, and is undone if that is."""
    nodes = list(root.walk())
    pairs = list(zip(nodes, _entries.read(message, len(nodes))))
    for position, (node, entry) in enumerate(pairs):
        for problem in _fitting.misfits(node, entry):
            raise ValueError(f"Cannot deserialize node {position}, '{node.name}': {problem}.")
    for position, (node, entry) in enumerate(pairs):
        for doubt in _fitting.doubts(node, entry):
            warn_caller(f"Loading node {position}, '{node.name}': {doubt}.")
    shims = [
        (shim, data, f"node {position}, '{entry.name}'")
        for position, (node, entry) in enumerate(pairs)
        for shim, data in zip(node.shims, entry.shims)
    ]
    with ExitStack() as undo:
        for node, entry in pairs:
            back_up_node(node, undo)
            _load_node(node, entry, nodes)
        for count, (shim, data, place) in enumerate(shims, 1):
            # A shim that fails leaves itself alone, so the last one needs no costly backup.
            if count < len(shims) or outer_undo is not None:
                _back_up_shim(shim, undo)
            _load_shim(shim, data, place)
        done = undo.pop_all()
    if outer_undo is not None:
        outer_undo.push(done)


def _load_shim(shim: Shim, data: Any, place: str) -> None:
    try:
        shim.from_bytes(data)
    except (ValueError, TypeError) as error:
        both = isinstance(error, ValueError) and isinstance(error, RuntimeError)
        raise (MismatchedWeights if both else ValueError)(
            f"Cannot deserialize {place}: {error}"
        ) from error


def _back_up_shim(shim: Shim, undo: ExitStack) -> None:
    try:
        undo.callback(shim.from_bytes, shim.to_bytes())
    except MemoryError:
        raise
    except Exception:  # A shim that is waiting to be loaded has nothing to save.
        undo.callback(vars(shim).update, dict(vars(shim)))


def _load_node(node: ModelBase, entry: Entry, nodes: list[ModelBase]) -> None:
    node.name = entry.name
    node._dims.update({name: size for name, size in entry.dims.items() if size is not None})
    node._refs.update({name: None if at is None else nodes[at] for name, at in entry.refs.items()})
    for name, data in entry.attrs.items():
        with refusing(f"Cannot deserialize attribute '{name}' of '{node.name}'"):
            node.attrs[name] = deserialize_attr(node.attrs.get(name), data, name, node)
    for name, saved in entry.params.items():
        node.set_param(name, None if saved is None else _own_copy(node, saved))


def _own_copy(node: ModelBase, saved: Any) -> Any:
    """The saved array is the caller's, or a read-only view of their bytes."""
    try:
        return node.ops.asarray(saved).copy()
    except TypeError:  # Devices hold no strings or complex numbers, so these were on the host.
        return saved.copy()


def back_up_node(node: ModelBase, undo: ExitStack) -> None:
    """Have `undo` put back the node's name, its children and all that it holds by name."""
    undo.callback(setattr, node, "name", node.name)
    undo.callback(node.layers.__setitem__, slice(None), list(node.layers))
    store = node._params
    for table in node._dims, node._refs, node._attrs, node._has_params, store._params, store._grads:
        undo.callback(_refill, table, dict(table))


def _refill(table: dict[Any, Any], contents: dict[Any, Any]) -> None:
    table.clear()
    table.update(contents)
