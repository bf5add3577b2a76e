"""Scores for several sets of classes at once."""

from typing import Any

from ..config import registry
from ..initializers import zero_init
from ..model import Model
from ..types import Floats2d
from . import linear
from .linear import forward

InT = Floats2d
OutT = Floats2d


@registry.layers("MultiSoftmax.v1")
def MultiSoftmax(nOs: tuple[int, ...], nI: int | None = None) -> Model[InT, OutT]:
    """(batch, nI) -> (batch, sum(nOs)).

    Despite the name these are raw scores, as in thinc. spaCy's character pretraining needs them so.
    """
    dims, params = {"nO": sum(nOs), "nI": nI}, dict.fromkeys(("W", "b"))
    return Model("multisoftmax", forward, init=init, dims=dims, params=params, attrs={"nOs": nOs})


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    linear.init(zero_init, zero_init, model, X)
