"""A dense layer that keeps the largest of several pieces for each output."""

from collections.abc import Callable
from typing import Any

from .._arrays.bridge import Array
from .._graph import Operation, Recorded, Tracer, Value
from ..config import registry
from ..initializers import glorot_uniform_init
from ..kernels.maxout import backprop_maxout, fast_maxout, fast_maxout_values, maxout_values
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from ._dense import with_norm_and_dropout
from .linear import affine, dense, init

__all__ = ["Maxout", "forward", "init"]

InT = Floats2d
OutT = Floats2d


@registry.layers("Maxout.v1")
def Maxout(
    nO: int | None = None,
    nI: int | None = None,
    nP: int | None = 3,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[InT, OutT]:
    """The largest of nP affine maps: (batch, nI) -> (batch, nO). W is (nO, nP, nI)."""
    layer = dense("maxout", forward, nO, nI, init_W or glorot_uniform_init, init_b, nP=nP)
    return with_norm_and_dropout(layer, normalize, dropout)


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_MAXOUT, affine(g, X), units=g.dim("nO"), pieces=g.dim("nP"))


def _record(ops: Any, scores: Array, pieces: int, units: int = -1) -> Recorded:
    shape = scores.shape
    Y, which = ops.maxout(scores.reshape(shape[0], units, pieces))
    return Y, lambda dY: (ops.backprop_maxout(dY, which, pieces).reshape(shape),)


def _trace(g: Tracer, scores: Value, pieces: int, units: int) -> Value:
    g.require(scores.width == units * pieces, "its weights don't fit its dimensions")
    return g.add_rows(_MAXOUT, scores, width=units, pieces=pieces)


_MAXOUT = Operation(
    "maxout",
    maxout_values,
    _record,
    {"maxout": fast_maxout, "backprop_maxout": backprop_maxout},
    fast=fast_maxout_values,
    trace=_trace,
    is_rowwise=True,
)
