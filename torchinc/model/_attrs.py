"""How a node's attributes are saved. Register a type with each function to save it your way."""

from contextlib import suppress
from functools import singledispatch
from typing import Any

from .._storage.decoding import pack, unpack


@singledispatch
def serialize_attr(_: Any, value: Any, name: str, model: Any) -> bytes:
    """An attribute's bytes, by its type. One that raises TypeError is left out of the model's."""
    return pack(value, f"attribute '{name}' of '{getattr(model, 'name', model)}'")


@singledispatch
def deserialize_attr(_: Any, value: Any, name: str, model: Any) -> Any:
    """An attribute from its bytes, by the type of the value that the model has for it now."""
    return unpack(value, "Its value")


@deserialize_attr.register(tuple)
def _deserialize_tuple(_: Any, value: Any, name: str, model: Any) -> Any:
    # msgpack has no tuples, and as an index a list means something else.
    loaded = unpack(value, "Its value")
    return tuple(loaded) if isinstance(loaded, list) else loaded


def saved_attrs(node: Any) -> dict[str, bytes]:
    saved = {}
    for name, value in node.attrs.items():
        with suppress(TypeError):
            saved[name] = serialize_attr(value, value, name, node)
    return saved
