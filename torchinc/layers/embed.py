"""An embedding table."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import KEYS, Batch, Operation, Recorded, Tracer, Value
from .._graph.operations import TABLE_KERNELS, result_of, table_gradient
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import uniform_init
from ..kernels.tables import gather, wrap_ids
from ..model import Model
from ..types import Floats2d, Ints1d, Ints2d
from ._definition import Builder, definition
from ._dims import infer_dims
from .array_getitem import ints_getitem
from .chain import chain
from .dropout import shared_dropout

InT = TypeVar("InT", bound=Ints1d | Ints2d)
OutT = Floats2d


@registry.layers("Embed.v1")
def Embed(
    nO: int | None = None,
    nV: int | None = None,
    *,
    column: int | None = None,
    initializer: Callable | None = None,
    dropout: float | None = None,
) -> Model[InT, OutT]:
    """Look ids up in a table of nV rows: (batch,) -> (batch, nO).

    With `column`, the ids are that column of the input. Dropout takes the same columns out of
    every row.
    """
    table: Model = Model(
        "embed",
        forward,
        params={"E": None},
        dims={"nO": nO, "nV": nV},
        init=partial(init, initializer or uniform_init),
    )
    return with_dropout_and_column(table, dropout, column)


def with_dropout_and_column(table: Model, dropout: float | None, column: int | None) -> Model:
    if dropout is not None:
        table.attrs["dropout_rate"] = dropout
    model = table if column is None else chain(ints_getitem((slice(0, None), column)), table)
    model.attrs["column"] = column
    return model


@definition
def forward(g: Builder, ids: Ints1d) -> Floats2d:
    E = g.param("E", 2)
    return shared_dropout(g, g.apply(_EMBED, ids, E), E)


def _embed(ids: Tensor, E: Tensor, is_unsigned: bool) -> Tensor:
    return gather(E, ids if is_unsigned else wrap_ids(ids, E.shape[0]))


def _record(ops: Any, ids: Array, E: Array, is_unsigned: bool = False) -> Recorded:
    """Negative ids count from the end. In a graph, large unsigned ones would look like those."""
    crossing, shape, size = boundary(ops), E.shape, len(E)
    lowest = 0 if is_unsigned else -size
    rows, has_negative = crossing.checked_ids(ids, lowest, size, "an embedding table")
    if has_negative:
        rows = wrap_ids(rows, size)

    def backprop(dY: Array) -> tuple[Array, Array]:
        return ops.alloc1i(len(rows)), table_gradient(ops, shape, [crossing.array(rows, size)], dY)

    return crossing.call(gather, E, ids=rows), backprop


def _trace(g: Tracer, ids: Batch, E: Value) -> Value:
    return g.add_rows(_EMBED, g.ids(ids, 1), E, width=E.width, is_unsigned=ids.dtype == KEYS)


_EMBED = Operation(
    "embed",
    _embed,
    _record,
    {**TABLE_KERNELS, "alloc1i": lambda size: None},  # A graph leaves out the ids' gradient.
    fast=result_of(_record),
    trace=_trace,
    is_rowwise=True,
)


def init(initializer: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, Y)
    model.set_param("E", initializer(model.ops, (model.get_dim("nV"), model.get_dim("nO"))))
