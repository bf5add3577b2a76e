"""A dense layer with GELU."""

from collections.abc import Callable

from .._graph import Batch, Builder, lowering
from .._graph.operations import activation
from ..config import registry
from ..initializers import he_normal_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._dense import activated, with_norm_and_dropout
from .linear import dense, init, lower_affine

__all__ = ["Gelu", "forward", "init"]


@registry.layers("Gelu.v1")
def Gelu(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """An affine map, then GELU: (batch, nI) -> (batch, nO)."""
    layer = dense("gelu", forward, nO, nI, init_W or he_normal_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return activated(model, X, model.ops.gelu, model.ops.backprop_gelu)


_GELU = activation("gelu", kernels.gelu, kernels.backprop_gelu)


@lowering(forward, "affine", "gemm", "gelu", "backprop_gelu")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(_GELU, lower_affine(graph, X))
