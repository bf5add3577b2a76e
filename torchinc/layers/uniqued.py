"""Computing each distinct row once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arrays.bridge import Array
from .._arrays.dtypes import implied
from .._graph import FLOATS, IDS, Batch, Operation, Recorded, Tracer, Value, traced_as
from .._graph.operations import TABLE_KERNELS, added_to, record_gather
from ..backends._boundary import boundary
from ..config import registry
from ..kernels.elementwise import divide
from ..kernels.tables import distinct, first_with_same_key, gather
from ..model import Model
from ..types import Floats2d, Ints2d
from ._dims import inherit_dims

InT = Ints2d
OutT = Floats2d


@registry.layers("uniqued.v1")
def uniqued(layer: Model, *, column: int = 0) -> Model[InT, OutT]:
    """Give the layer only the first row with each value in `column`, and repeat its outputs."""
    name, dims, attrs = f"uniqued({layer.name})", dict.fromkeys(("nO", "nI")), {"column": column}
    return Model(name, forward, init=init, dims=dims, layers=[layer], attrs=attrs)


def forward(model: Model, X: Ints2d, is_train: bool) -> tuple[Floats2d, Callable]:
    ops, layer = model.ops, model.layers[0]
    take, rows = boundary(ops).take, ops.asarray(X)
    if rows.size < 2:
        return layer(X, is_train)
    keys = boundary(ops).tensor(take(rows, (slice(None), model.attrs["column"])))
    first, group, sizes = map(
        boundary(ops).array, distinct(keys if keys.is_floating_point() else keys.long())
    )
    Y, backprop_layer = layer(take(rows, first), is_train)
    shape = Y.shape

    def backprop(dY: Array) -> Array:
        dX = backprop_layer(added_to(ops, ops.alloc(shape), group, dY))
        shares = boundary(ops).tensor(sizes).view(-1, *[1] * (dX.ndim - 1))
        return take(boundary(ops).call(divide, dX, by=shares), group)

    return take(Y, group), backprop


def _first_rows(X: Tensor, column: int) -> tuple[Tensor, Tensor]:
    """The rows to compute, and each row's place among them. An export has to keep the repeats."""
    places = torch.arange(X.shape[0], device=X.device)
    return X.index_select(0, first_with_same_key(X[:, column])), places


def _distinct_first_rows(X: Tensor, column: int) -> tuple[Tensor, Tensor]:
    first, group, _ = distinct(X[:, column])
    return X.index_select(0, first), group


def _record_repeating(ops: Any, table: Tensor, places: Tensor, ids: Tensor) -> Recorded:
    """As in `forward`, the ids' gradient is zeros that have been divided, and so are floats."""
    Y, backprop = record_gather(ops, table, places)
    floats = implied("float64", ids.device)
    return Y, lambda dY: (*backprop(dY), None, torch.zeros_like(ids, dtype=floats))


_FIRST_ROWS = Operation("first_rows", _first_rows, fast=_distinct_first_rows, gives_tuple=True)
_REPEAT_ROWS = Operation(
    "gather", lambda table, places, _: gather(table, places), _record_repeating, TABLE_KERNELS
)


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    has_gradient = g.is_train and not g.is_for_export
    g.require(not has_gradient, "in training it gives its ids a gradient of floats")
    ids = g.ids(X, 2)
    column = g.count("column", -ids.width)
    g.require(column < ids.width, "its input lacks its column")
    outputs = Value(ids.dtype, object(), ids.shape), Value(IDS, ids.batch_dim)
    rows, places = g.add(_FIRST_ROWS, [ids], *outputs, column=column)
    table = g.floats(g.rowwise_child(0, rows))
    return g.add(_REPEAT_ROWS, [table, places, ids], Value(FLOATS, ids.batch_dim, table.shape))[0]


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    inherit_dims(model, model.layers[0].initialize(X=X, Y=Y), "nI", "nO")
