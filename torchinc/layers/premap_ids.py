"""Mapping integer ids to other ids."""

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import srsly

from .._storage.decoding import unpack
from ..config import registry
from ..model import Model, deserialize_attr, serialize_attr
from ..types import Ints1d, Ints2d
from .remap_ids import remap_array

InT = Ints1d | Ints2d
OutT = Ints2d


class _Table(UserDict):
    """A mapping that msgpack refuses, so that it is not saved under its own attribute's name.

    Stock thinc would load it as a dict, where its layer needs a compiled table.
    """


class _SavedTable:
    """An attribute that saves and loads the table, under a name that stock thinc has no use for."""


@serialize_attr.register(_SavedTable)
def _save_table(_: Any, value: Any, name: str, model: Model) -> bytes:
    return srsly.msgpack_dumps(list(model.attrs["mapping_table"].items()))


@deserialize_attr.register(_SavedTable)
def _load_table(marker: _SavedTable, value: bytes, name: str, model: Model) -> _SavedTable:
    model.attrs["mapping_table"] = _Table(unpack(value, "Its value"))
    return marker


@registry.layers("premap_ids.v1")
def premap_ids(
    mapping_table: Mapping[int, int], default: int = 0, *, column: int | None = None
) -> Model[InT, OutT]:
    """Look up each id, or each in one `column`, in a copy of the table: -> (ids, 1)."""
    for entry in mapping_table.items():
        if not all(isinstance(part, int) for part in entry):
            raise ValueError(f"mapping_table has to map integers to integers, but has {entry!r}.")
    attrs = {"mapping_table": _Table(mapping_table), "default": default, "column": column}
    return Model("premap_ids", forward, attrs=attrs | {"mapping_items": _SavedTable()})


def forward(model: Model, inputs: Ints1d | Ints2d, is_train: bool) -> tuple[Ints2d, Callable]:
    return remap_array(model, inputs)
