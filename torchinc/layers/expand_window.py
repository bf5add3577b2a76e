"""Each vector joined with its neighbours."""

from typing import TypeVar

from .._graph.operations import WINDOW
from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ._definition import Builder, definition

InT = TypeVar("InT", Floats2d, Ragged)


@registry.layers("expand_window.v1")
def expand_window(window_size: int = 1) -> Model[InT, InT]:
    """(rows, width) -> (rows, (2 * window_size + 1) * width). Ragged sequences are kept apart."""
    return Model("expand_window", forward, attrs={"window_size": window_size})


@definition
def forward(g: Builder, X: InT) -> InT:
    window = g.count("window_size")
    if not g.is_ragged(X):
        return g.apply(WINDOW, X, window=window)
    rows, lengths = g.unpack(X)
    return g.pack(g.apply(WINDOW, rows, lengths, window=window), lengths)
