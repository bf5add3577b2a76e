"""An embedding table for any number of keys, by hashing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._graph import Batch, Builder, lowering
from .._graph.operations import HASH_EMBED
from ..backends._boundary import boundary
from ..backends._identity import ID_RANGE
from ..config import registry
from ..initializers import uniform_init
from ..kernels.hashing import to_rows
from ..model import Model
from ..types import Floats2d, Ints1d
from . import embed
from .dropout import lower_shared_dropout
from .embed import InT, OutT


@registry.layers("HashEmbed.v1")
def HashEmbed(
    nO: int,
    nV: int,
    *,
    seed: int | None = None,
    column: int | None = None,
    initializer: Callable | None = None,
    dropout: float | None = None,
) -> Model[InT, OutT]:
    """Sum the four table rows that each 64-bit key hashes to: (batch,) -> (batch, nO).

    Keys seldom share all four, so a small table tells many apart. The default seed is the count of
    models built so far. `column` and `dropout` are as for Embed.
    """
    table: Model = Model(
        "hashembed",
        forward,
        dims={"nO": nO, "nV": nV, "nI": None},
        init=partial(init, initializer or uniform_init),
        params={"E": None},
    )
    table.attrs.update(column=column, seed=table.id % ID_RANGE if seed is None else seed)
    return embed.with_dropout_and_column(table, dropout, column)


def forward(model: Model, ids: Ints1d, is_train: bool) -> tuple[Floats2d, Callable]:
    ops, E = model.ops, model.get_param("E")
    keys = ops.as_contig(ids, dtype="uint64")
    words = ops.hash(keys if len(keys) else keys.reshape(0), model.attrs["seed"])
    rows = to_rows(boundary(ops).ints(words), len(E))
    Y = ops.gather_add(E, boundary(ops).array(rows, len(E)))
    return embed.embedded(
        model, Y, [boundary(ops).array(ids, len(E)) for ids in rows.unbind(1)], is_train
    )


@lowering(forward, "gather_add", "hash", "scatter_add")
def _lower(graph: Builder, X: Batch) -> Batch:
    keys, E, seed = graph.ids(X, 1), graph.parameter("E", 2), graph.count("seed") % 2**32
    Y = graph.apply(HASH_EMBED, keys, E, width=E.width, columns=(0,), seeds=(seed,))
    return lower_shared_dropout(graph, Y)


def init(initializer: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    embed.init(initializer, model)
