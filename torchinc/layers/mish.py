"""A dense layer with Mish."""

from collections.abc import Callable

from .._graph import Batch, Builder, lowering
from .._graph.operations import activation
from ..config import registry
from ..initializers import glorot_uniform_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._dense import activated, with_norm_and_dropout
from .linear import dense, init, lower_affine

__all__ = ["Mish", "forward", "init"]

InT = Floats2d
OutT = Floats2d


@registry.layers("Mish.v1")
def Mish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[InT, OutT]:
    """An affine map, then Mish: (batch, nI) -> (batch, nO)."""
    layer = dense("mish", forward, nO, nI, init_W or glorot_uniform_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return activated(model, X, model.ops.mish, model.ops.backprop_mish)


_MISH = activation("mish", kernels.mish, kernels.backprop_mish)


@lowering(forward, "affine", "gemm", "mish", "backprop_mish")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(_MISH, lower_affine(graph, X), threshold=kernels.MISH_THRESHOLD)
