"""Editing and copying a tree of nodes. Each of these takes time in proportion to its size."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ..backends import ParamServer, _identity
from ._node import ModelBase

_NodeT = TypeVar("_NodeT", bound=ModelBase)


def _redirect(
    node: ModelBase, replacements: Mapping[int, ModelBase], keep: ModelBase | None = None
) -> None:
    """Point a node's children and references at their replacements, which are keyed by `id()`."""

    def replaced(other: Any) -> Any:
        return other if other is keep else replacements.get(id(other), other)

    node.layers[:] = map(replaced, node.layers)
    node._refs.update({name: replaced(ref) for name, ref in node._refs.items()})


def replace_node(root: ModelBase, old: ModelBase, new: ModelBase) -> bool:
    nodes = list(root.walk())
    # `new` may be a wrapper around `old`, and would come to contain itself.
    untouched = {id(old), *map(id, new.walk())}
    for node in nodes:
        if id(node) not in untouched:
            _redirect(node, {id(old): new})
    return any(node is old for node in nodes)


def remove_node(root: ModelBase, unwanted: ModelBase) -> None:
    for node in list(root.walk()):
        node.layers[:] = [child for child in node.layers if child is not unwanted]
    remaining = {id(node): node for node in root.walk()}
    for node in remaining.values():
        node._refs.update({name: remaining.get(id(ref)) for name, ref in node._refs.items()})


def wrap_model_recursive(model: ModelBase, wrapper: Callable[[Any], _NodeT]) -> _NodeT:
    """Replace each node by `wrapper(node)`, called once a node, and return the root's wrapper."""
    nodes = list(model.walk())
    wrapped = {id(node): wrapper(node) for node in nodes}
    seen = set(wrapped)
    for node in nodes:
        _redirect(node, wrapped, keep=node)
        # Nodes that the wrapper made may have taken over the original's children.
        made = [wrapped[id(node)]]
        for addition in made:
            if id(addition) not in seen:
                seen.add(id(addition))
                made.extend(addition.layers)
                _redirect(addition, wrapped, keep=node)
    return wrapped[id(model)]


def change_attr_values(model: _NodeT, mapping: Mapping[str, Mapping[str, Any]]) -> _NodeT:
    """Set attributes that nodes already have, from {node name: {attribute: value}}."""
    for node in model.walk():
        changes = mapping.get(node.name, {})
        node.attrs.update({name: changes[name] for name in changes if name in node.attrs})
    return model


def set_dropout_rate(
    model: _NodeT, drop: float, attrs: Iterable[str] = ("dropout_rate",)
) -> _NodeT:
    """Set the rate on each node that has one of these attributes."""
    # spaCy's parser calls this for each prediction, so it has a walk of its own.
    nodes, seen = [model], set()
    for node in nodes:
        if (children := node.layers) and id(node) not in seen:
            seen.add(id(node))
            nodes += children
    for name in attrs:
        for node in nodes:
            if name in node._attrs:
                node._attrs[name] = drop
    return model


def copy_tree(root: _NodeT, copies: dict[int, Any], new_id: Callable[[ModelBase], int]) -> _NodeT:
    """`copies` maps the `id()` of each node and shim copied so far to its copy."""
    nodes = [node for node in root.walk(order="dfs_post") if id(node) not in copies]
    # All the copies exist before any is filled, as attributes and references may point anywhere.
    for node in nodes:
        copies.update({id(shim): shim.copy() for shim in node.shims if id(shim) not in copies})
        # Without the hook, some nodes may be stock thinc's, which copy themselves.
        is_ours = isinstance(node, ModelBase)
        copies[id(node)] = object.__new__(type(node)) if is_ours else node._copy(copies)
    memo = {**copies, **{id(node.ops): node.ops for node in nodes}}
    for node in (node for node in nodes if isinstance(node, ModelBase)):
        twin = copies[id(node)]
        twin.name, twin.ops, twin._func, twin.init = node.name, node.ops, node._func, node.init
        for field in "_dims", "_attrs", "_layers", "_shims":
            setattr(twin, field, copy.deepcopy(getattr(node, field), memo))
        twin._refs = {name: copies.get(id(ref), ref) for name, ref in node._refs.items()}
        twin._params, twin._has_params = ParamServer(), {}
        for field, value in _identity.get_state(node).items():
            if field not in (*ModelBase.__slots__, "_renumbering"):
                setattr(twin, field, _copy_if_possible(value, memo))
        twin.id = new_id(twin)
        for name in node.param_names:
            twin.set_param(name, copy.deepcopy(node.maybe_get_param(name)))
        for name in node.grad_names:
            twin.set_grad(name, copy.deepcopy(node.get_grad(name)))
    return copies[id(root)]


def _copy_if_possible(value: Any, memo: dict[int, Any]) -> Any:
    """For a subclass's own fields, which may hold a lock, a module or an open file."""
    try:
        return copy.deepcopy(value, memo)
    except TypeError:
        return value
