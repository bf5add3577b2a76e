"""Mapping strings or ids to other ids."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._arrays.bridge import Array, is_array, to_numpy
from ..config import registry
from ..model import Model
from ..types import DTypes, Ints1d, Ints2d

InT = Sequence[Hashable] | Ints1d | Ints2d
InT_v1 = Sequence[Any]
OutT = Ints2d
OutT_v1 = OutT


@registry.layers("remap_ids.v1")
def remap_ids(
    mapping_table: dict[Any, int] = {},  # noqa: B006  A filled-in config shows this default.
    default: int = 0,
    dtype: DTypes = "i",
) -> Model[InT_v1, OutT_v1]:
    """Look each item up in the "mapping_table" attribute: a sequence -> (items, 1)."""
    # The table may be filled later, by the caller or through the attribute, so an empty one is
    # kept as well. The default alone is replaced, lest all such layers share it.
    table = {} if mapping_table is remap_ids.__defaults__[0] else mapping_table  # type: ignore[index]
    attrs = {"mapping_table": table, "dtype": dtype, "default": default}
    return Model("remap_ids", forward, attrs=attrs)


@registry.layers("remap_ids.v2")
def remap_ids_v2(
    mapping_table: dict[int, int] | dict[str, int] | None = None,
    default: int = 0,
    *,
    column: int | None = None,
) -> Model[InT, OutT]:
    """`remap_ids`, which also takes an array of ids, or one `column` of a 2-d array."""
    attrs = {"mapping_table": mapping_table, "default": default, "column": column}
    return Model("remap_ids", forward_v2, attrs=attrs)


def _looked_up(model: Model, items: Any, dtype: DTypes) -> Array:
    table, default = model.attrs["mapping_table"], model.attrs["default"]
    if table is None:
        raise ValueError("'mapping table' not set: fill the layer's mapping_table attribute.")
    return model.ops.asarray([table.get(item, default) for item in items], dtype).reshape(-1, 1)


def forward(model: Model, inputs: Sequence[Any], is_train: bool) -> tuple[Ints2d, Callable]:
    return _looked_up(model, inputs, model.attrs["dtype"]), lambda dY: []


def forward_v2(model: Model, inputs: InT, is_train: bool) -> tuple[Ints2d, Callable]:
    if not is_array(inputs):
        return _looked_up(model, inputs, "int32"), lambda dY: []
    return remap_array(model, inputs)


def remap_array(model: Model, ids: Array) -> tuple[Array, Callable]:
    column, keys = model.attrs["column"], to_numpy(ids)
    if column is not None and len(keys):
        keys = keys[:, column]
    output = _looked_up(model, keys.tolist(), "int32")
    return output, lambda dY: model.ops.alloc(dY.shape)
