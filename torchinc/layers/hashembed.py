"""An embedding table for any number of keys, by hashing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._graph.operations import HASH_EMBED
from ..backends._identity import ID_RANGE
from ..config import registry
from ..initializers import uniform_init
from ..model import Model
from ..types import Floats2d, Ints1d
from . import embed
from ._definition import Builder, definition
from .dropout import shared_dropout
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


@definition
def forward(g: Builder, ids: Ints1d) -> Floats2d:
    E = g.param("E", 2)
    return shared_dropout(g, g.apply(HASH_EMBED, ids, E, seed=g.count("seed")), E)


def init(initializer: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    embed.init(initializer, model)
