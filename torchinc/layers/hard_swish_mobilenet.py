"""A dense layer with MobileNet's hard Swish."""

from collections.abc import Callable
from functools import partial

from ..config import registry
from ..initializers import he_normal_init
from ..kernels import activations as kernels
from ..model import Model
from ..types import Floats2d
from ._definition import Builder, definition
from ._dense import activation, with_norm_and_dropout
from .linear import affine, dense, init

__all__ = ["HardSwishMobilenet", "forward", "init"]
_HARD_SWISH = activation(
    "hard_swish_mobilenet",
    partial(kernels.hard_swish, slope=kernels.MOBILENET_SLOPE),
    partial(kernels.backprop_hard_swish, slope=kernels.MOBILENET_SLOPE),
)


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


@definition
def forward(g: Builder, X: Floats2d) -> Floats2d:
    return g.apply(_HARD_SWISH, affine(g, X))
