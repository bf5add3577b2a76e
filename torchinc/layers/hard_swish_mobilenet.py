"""A dense layer with MobileNet's hard Swish."""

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

__all__ = ["HardSwishMobilenet", "forward", "init"]


@registry.layers("HardSwishMobilenet.v1")
def HardSwishMobilenet(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """An affine map, then MobileNet's hard Swish: (batch, nI) -> (batch, nO)."""
    layer = dense("hardswishmobilenet", forward, nO, nI, init_W or he_normal_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return activated(
        model, X, model.ops.hard_swish_mobilenet, model.ops.backprop_hard_swish_mobilenet
    )


_HARD_SWISH_MOBILENET = activation("hard_swish", kernels.hard_swish, kernels.backprop_hard_swish)


@lowering(forward, "affine", "gemm", "hard_swish_mobilenet", "backprop_hard_swish_mobilenet")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(_HARD_SWISH_MOBILENET, lower_affine(graph, X), slope=kernels.MOBILENET_SLOPE)
