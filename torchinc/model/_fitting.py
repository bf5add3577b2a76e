"""Whether what was saved of a node fits the node that is to load it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy

from ..types import Shape
from ._attrs import saved_attrs
from ._entries import Entry
from ._node import ModelBase

# By the `id()` of a layer's `init` function: the dimensions that make up each parameter's shape.
_LAYOUTS: dict[int, dict[str, tuple[str, ...]]] = {}


def expect_shapes(init: Callable, **layouts: tuple[str, ...]) -> None:
    """Have loading check a layer's parameters even before it has any to compare them with."""
    _LAYOUTS[id(init)] = layouts


def _layouts(node: ModelBase) -> dict[str, list[str]]:
    declared = _LAYOUTS.get(id(getattr(node.init, "func", node.init)), {})
    return {name: [dim for dim in dims if dim in node._dims] for name, dims in declared.items()}


def misfits(node: ModelBase, entry: Entry) -> Iterator[str]:
    """Why the node can't load the entry, or couldn't run if it did."""
    if len(entry.shims) > len(node.shims):
        yield f"the data has {len(entry.shims)} shims, and the node {len(node.shims)}"
    for name, size in entry.dims.items():
        if size is not None and node.has_dim(name) is False:
            yield f"the node has no dimension '{name}'"
        elif size is not None and node.maybe_get_dim(name) not in (None, size):
            yield f"dimension '{name}' is {size} in the data, and {node.get_dim(name)} in the node"
    for name in _layouts(node):
        saved = entry.params.get(name)
        if name not in entry.params and node.has_param(name) is None:
            yield f"the data has no parameter '{name}'"
        elif isinstance(saved, numpy.ndarray) and saved.dtype.kind not in "biufc":
            yield f"parameter '{name}' holds {saved.dtype}, and not numbers"
    if not _shapes_agree(node, entry):
        yield from _unexpected_shapes(node, entry)


def doubts(node: ModelBase, entry: Entry) -> Iterator[str]:
    """What thinc loads without a word, and may work, but is more often a mistake."""
    # Names are the user's to change. Those of parents follow their children.
    if entry.name != node.name and entry.params and not node.layers:
        yield f"this puts the weights of a '{entry.name}' layer into a '{node.name}' layer"
    if len(entry.shims) < len(node.shims):
        yield f"the data has {len(entry.shims)} of its {len(node.shims)} shims, so the rest stay"
    for name in node.param_names:
        if name not in entry.params:
            yield f"the data has no parameter '{name}', which stays as it is"
    yield from _unexpected_shapes(node, entry)
    for name, saved_shape, held_shape in _reshaped_params(node, entry):
        # A parameter whose shape isn't set by the node's dimensions may have grown, as tables do.
        if name not in _layouts(node) and set(held_shape) <= set(node._dims.values()):
            yield f"parameter '{name}' is {saved_shape} in the data, and {held_shape} in the node"


def fits(node: ModelBase, entry: Entry, strict: bool) -> bool:
    """Stricter than loading: nothing may be new to the node, and no dimension unset."""
    if any(misfits(node, entry)) or any(_reshaped_params(node, entry)):
        return False
    if len(entry.shims) != len(node.shims):
        return False
    if entry.params.keys() - node.param_names or entry.dims.keys() - node.dim_names:
        return False
    if any(size is None and node.has_dim(name) for name, size in entry.dims.items()):
        return False
    if not strict:
        return True
    held = saved_attrs(node)
    pairs = [(held[name], saved) for name, saved in entry.attrs.items() if name in held]
    return entry.name == node.name and all(
        ours == saved if type(ours) is type(saved) is bytes else numpy.array_equal(ours, saved)
        for ours, saved in pairs
    )


def _shapes_agree(node: ModelBase, entry: Entry) -> bool:
    """Whether the parameters fit one another, whatever the dimensions say. A bias may broadcast."""
    sizes = defaultdict(set)
    for name, dims in _layouts(node).items():
        if (saved := entry.params.get(name)) is not None:
            shape = [size for size in saved.shape if size != 1] if len(dims) == 1 else saved.shape
            if shape and len(shape) != len(dims):
                return False
            for dim, size in zip(dims, shape):
                sizes[dim].add(size)
    return all(len(found) == 1 for found in sizes.values())


def _unexpected_shapes(node: ModelBase, entry: Entry) -> Iterator[str]:
    for name, dims in _layouts(node).items():
        sizes = tuple(entry.dims.get(dim) or node.maybe_get_dim(dim) for dim in dims)
        saved = entry.params.get(name)
        if saved is not None and all(sizes) and tuple(saved.shape) != sizes:
            yield f"parameter '{name}' is {tuple(saved.shape)} in the data, and not {sizes}"


def _reshaped_params(node: ModelBase, entry: Entry) -> Iterator[tuple[str, Shape, Shape]]:
    for name, saved in entry.params.items():
        if saved is not None and hasattr(held := node.maybe_get_param(name), "shape"):
            shapes = tuple(saved.shape), numpy.shape(held)  # type: ignore[arg-type]
            if shapes[0] != shapes[1]:
                yield name, *shapes
