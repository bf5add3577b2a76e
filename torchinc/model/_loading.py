"""Loading a saved model: all of it, or none."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from numbers import Real
from typing import Any, NamedTuple

import numpy

from .._decoding import MAX_DIMENSION, unpack
from ..shims import Shim
from ..shims.shim import MismatchedWeights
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


# By the `id()` of a layer's `init` function: the dimensions that make up each parameter's shape.
_LAYOUTS: dict[int, dict[str, tuple[str, ...]]] = {}


def expect_shapes(init: Callable, **layouts: tuple[str, ...]) -> None:
    """Have loading check a layer's parameters even before it has any to compare them with."""
    _LAYOUTS[id(init)] = layouts


def decode(data: bytes) -> Any:
    return unpack(data, "Cannot deserialize model")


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
        and all(isinstance(key, str) for table in entry[1:5] for key in table)
        and all(size is None or _is_size(size) for size in entry.dims.values())
        and all(
            at is None or (type(at) is int and 0 <= at < node_count) for at in entry.refs.values()
        )
        and all(param is None or _is_weights(param) for param in entry.params.values())
        and not any(isinstance(data, numpy.ndarray) for data in entry.attrs.values())
    )


def _is_size(size: Any) -> bool:
    return isinstance(size, Real) and abs(float(size)) <= MAX_DIMENSION


def _is_weights(param: Any) -> bool:
    if isinstance(param, numpy.ndarray | numpy.generic) and param.dtype.kind not in "biuf":
        return False
    return isinstance(param, float) or (hasattr(param, "shape") and all(map(_is_size, param.shape)))


def _misfits(node: Node, entry: _Entry) -> Iterator[str]:
    """Why the entry can't be loaded into the node."""
    if len(entry.shims) != len(node.shims):
        yield f"the data has {len(entry.shims)} shims, and the node {len(node.shims)}"
    for name, size in entry.dims.items():
        if size is not None and node.has_dim(name) is False:
            yield f"the node has no dimension '{name}'"
        elif size is not None and node.maybe_get_dim(name) not in (None, size):
            yield f"dimension '{name}' is {size} in the data, and {node.get_dim(name)} in the node"
    for name in node.param_names:
        if name not in entry.params:
            yield f"the data has no parameter '{name}'"
    for name, dims in _LAYOUTS.get(id(getattr(node.init, "func", node.init)), {}).items():
        sizes = [
            entry.dims.get(dim) or node.maybe_get_dim(dim) for dim in dims if dim in node._dims
        ]
        saved = entry.params.get(name)
        if saved is not None and all(sizes) and numpy.shape(saved) != tuple(sizes):
            yield f"parameter '{name}' is {numpy.shape(saved)} in the data, and not {tuple(sizes)}"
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
    return entry.name == node.name and all(
        held[k] == v for k, v in entry.attrs.items() if k in held
    )


def load(root: Node, message: Any, outer_undo: ExitStack | None = None) -> None:
    """With `outer_undo`, this is part of a larger change, and is undone if that is."""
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
    shims = [
        (shim, data, f"node {position}, '{entry.name}'")
        for position, (node, entry) in enumerate(pairs)
        for shim, data in zip(node.shims, entry.shims)
    ]
    with ExitStack() as undo:
        for node, entry in pairs:
            undo.callback(_restore, node, _snapshot(node))
            _load_node(node, entry, nodes)
        for count, (shim, data, place) in enumerate(shims, 1):
            # A shim that fails leaves itself alone, so the last one needs no costly backup.
            if count < len(shims) or outer_undo is not None:
                _back_up(shim, undo)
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


def _back_up(shim: Shim, undo: ExitStack) -> None:
    try:
        undo.callback(shim.from_bytes, shim.to_bytes())
    except Exception:  # A shim that is waiting to be loaded has nothing to save.
        undo.callback(vars(shim).update, dict(vars(shim)))


def _load_node(node: Node, entry: _Entry, nodes: list[Node]) -> None:
    node.name = entry.name
    node._dims.update({name: size for name, size in entry.dims.items() if size is not None})
    node._refs.update({name: None if at is None else nodes[at] for name, at in entry.refs.items()})
    for name, data in entry.attrs.items():
        try:
            node.attrs[name] = deserialize_attr(node.attrs.get(name), data, name, node)
        except Exception as error:  # A user's own decoder may raise anything.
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
