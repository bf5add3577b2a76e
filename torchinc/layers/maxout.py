"""A dense layer that keeps the largest of several pieces for each output."""

from collections.abc import Callable

from torch import Tensor

from .._graph import Batch, Builder, Operation, lowering
from .._graph.operations import Recorded
from ..config import registry
from ..initializers import glorot_uniform_init
from ..kernels.maxout import backprop_maxout, fast_maxout, fast_maxout_values, maxout_values
from ..model import Model
from ..types import Floats2d
from ._dense import with_norm_and_dropout
from .linear import affine, dense, init, lower_affine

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


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    pieces, backprop_affine = affine(model, X)
    shape, nP = pieces.shape, model.get_dim("nP")
    Y, which = model.ops.maxout(pieces.reshape(shape[0], model.get_dim("nO"), nP))
    return Y, lambda dY: backprop_affine(model.ops.backprop_maxout(dY, which, nP).reshape(shape))


def _record(scores: Tensor, pieces: int) -> Recorded:
    Y, which = fast_maxout(scores.unflatten(1, (-1, pieces)))
    return Y, lambda dY: (backprop_maxout(dY, which.long(), pieces).flatten(1),)


_MAXOUT = Operation("maxout", maxout_values, _record, fast_maxout_values, is_rowwise=True)


@lowering(forward, "affine", "gemm", "maxout", "backprop_maxout")
def _lower(graph: Builder, X: Batch) -> Batch:
    nO, nP = graph.dim("nO"), graph.dim("nP")
    scores = lower_affine(graph, X)
    graph.require(scores.width == nO * nP, "its weights don't fit its dimensions")
    return graph.apply(_MAXOUT, scores, width=nO, pieces=nP)
