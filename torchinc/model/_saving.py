"""A model as thinc's message: four lists, each with an entry for every node in walk order."""

from typing import Any

import srsly

from .._arrays.bridge import is_xp_array
from .._storage.decoding import pack
from ..types._nested import convert_recursive
from . import _entries, _fitting
from ._attrs import saved_attrs
from ._node import ModelBase


def to_dict(root: ModelBase) -> dict[str, list[Any]]:
    nodes = list(root.walk())
    positions = {id(node): position for position, node in enumerate(nodes)}
    message: dict[str, list[Any]] = {
        "nodes": [_describe(node, positions) for node in nodes],
        "attrs": [saved_attrs(node) for node in nodes],
        "params": [{name: n.maybe_get_param(name) for name in n.param_names} for n in nodes],
        "shims": [[shim.to_bytes() for shim in node.shims] for node in nodes],
    }
    for position, (node, entry) in enumerate(zip(nodes, _entries.split(message))):
        problem = next(_entries.faults(entry, len(nodes)), None)
        if problem := problem or next(_fitting.misfits(node, _entries.with_arrays(entry)), None):
            raise ValueError(
                f"Cannot save node {position}, '{node.name}', as it would not load: {problem}."
            )
    return message


def to_bytes(root: ModelBase, message: dict[str, Any]) -> bytes:
    def little_endian(array: Any) -> Any:
        return root.ops.to_numpy(array, byte_order="<")

    # The usual message needs no trial, and no other needs one with the bulk of its data.
    if not all(map(_is_usual, _entries.split(message))):
        pack(convert_recursive(_is_bulk, lambda bulk: None, message), f"'{root.name}'")
    return srsly.msgpack_dumps(convert_recursive(is_xp_array, little_endian, message))


def _is_usual(entry: _entries.Entry) -> bool:
    names = *entry.dims, *entry.refs, *entry.attrs, *entry.params
    values = *entry.attrs.values(), *entry.params.values(), *entry.shims
    return all(isinstance(name, str) for name in names) and all(
        value is None or _is_bulk(value) for value in values
    )


def _is_bulk(value: Any) -> bool:
    return isinstance(value, bytes) or is_xp_array(value)


def _describe(node: ModelBase, positions: dict[int, int]) -> dict[str, Any]:
    strays = [
        name for name, ref in node._refs.items() if ref is not None and id(ref) not in positions
    ]
    if strays:
        raise ValueError(
            f"Cannot get references: {strays} of '{node.name}' point outside the model"
        )
    return {
        "index": positions[id(node)],
        "name": node.name,
        "dims": dict(node._dims),
        "refs": {name: positions.get(id(ref)) for name, ref in node._refs.items()},
    }
