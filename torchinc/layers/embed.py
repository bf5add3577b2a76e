"""An embedding table."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Declined, Operation, Value, lowering
from .._graph.ir import FLOATS, IDS, KEYS
from .._graph.operations import GATHER
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import uniform_init
from ..kernels.tables import gather, wrap_ids
from ..model import Model
from ..types import Floats2d, Ints1d, Ints2d
from ._batches import added_to
from ._dims import infer_dims
from .array_getitem import ints_getitem
from .chain import chain
from .dropout import lower_shared_dropout, shared_dropout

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


def forward(model: Model, ids: Ints1d, is_train: bool) -> tuple[Floats2d, Callable]:
    ops, E = model.ops, model.get_param("E")
    rows, has_negative = boundary(ops).checked_ids(ids, -len(E), len(E), "an embedding table")
    if has_negative:
        rows = wrap_ids(rows, len(E))
    return embedded(
        model,
        boundary(ops).call(gather, E, ids=rows),
        [boundary(ops).array(rows, len(E))],
        is_train,
    )


def embedded(model: Model, Y: Array, rows: list[Array], is_train: bool) -> tuple[Array, Callable]:
    """An embedding layer's result, where Y is the sum of `E[ids]` for each ids of `rows`."""
    ops, table_shape = model.ops, model.get_param("E").shape
    dropout = shared_dropout(model, table_shape[1:], is_train)

    def backprop(dY: Array) -> Array:
        dY, dE = dropout(dY), ops.alloc(table_shape)
        for ids in rows:
            dE = added_to(ops, dE, ids, dY)
        model.inc_grad("E", dE)
        return ops.alloc1i(len(rows[0]))

    return dropout(Y), backprop


def _wrapped(ids: Tensor, size: int, lowest: int) -> Tensor:
    return wrap_ids(ids, size) if lowest else ids


def _checked(ids: Tensor, size: int, lowest: int) -> Tensor:
    try:
        return _wrapped(ids, size, min(_checks.id_range(ids, lowest, size, "a table"), 0))
    except IndexError:
        raise Declined from None


_TABLE_ROWS = Operation("table_rows", _wrapped, eager=_checked, is_rowwise=True)


@lowering(forward, "scatter_add")
def _lower(graph: Builder, X: Batch) -> Batch:
    ids, E = graph.ids(X, 1), graph.parameter("E", 2)
    size = E.shape[0]
    lowest = 0 if ids.dtype == KEYS else -size
    (rows,) = graph.add(_TABLE_ROWS, [ids], Value(IDS, ids.rows), size=size, lowest=lowest)
    (Y,) = graph.add(GATHER, [E, rows], Value(FLOATS, ids.rows, (E.width,)))
    return lower_shared_dropout(graph, Y)


def init(initializer: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, None, Y)
    model.set_param("E", initializer(model.ops, (model.get_dim("nV"), model.get_dim("nO"))))
