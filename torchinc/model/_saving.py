"""A model as thinc's message: four lists, each with an entry for every node in walk order."""

from contextlib import suppress
from typing import Any

import srsly

from .._bridge import is_xp_array
from .._nested import convert_recursive
from ._attrs import serialize_attr
from ._node import Node


def to_dict(root: Node) -> dict[str, list[Any]]:
    nodes = list(root.walk())
    positions = {id(node): position for position, node in enumerate(nodes)}
    return {
        "nodes": [_describe(node, positions) for node in nodes],
        "attrs": [saved_attrs(node) for node in nodes],
        "params": [{name: n.maybe_get_param(name) for name in n.param_names} for n in nodes],
        "shims": [[shim.to_bytes() for shim in node.shims] for node in nodes],
    }


def to_bytes(root: Node, message: dict[str, Any]) -> bytes:
    def little_endian(array: Any) -> Any:
        return root.ops.to_numpy(array, byte_order="<")

    return srsly.msgpack_dumps(convert_recursive(is_xp_array, little_endian, message))


def _describe(node: Node, positions: dict[int, int]) -> dict[str, Any]:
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


def saved_attrs(node: Node) -> dict[str, bytes]:
    saved = {}
    for name, value in node.attrs.items():
        with suppress(TypeError):
            saved[name] = serialize_attr(value, value, name, node)
    return saved
