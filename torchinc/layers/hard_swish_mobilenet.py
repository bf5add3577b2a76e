"""A dense layer with MobileNet's hard Swish."""

from collections.abc import Callable

from ..config import registry
from ..initializers import he_normal_init
from ..model import Model
from ..types import Floats2d
from ._dense import activated, with_norm_and_dropout
from .linear import dense, init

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
