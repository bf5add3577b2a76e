"""A dense layer with Dish."""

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

__all__ = ["Dish", "forward", "init"]


@registry.layers("Dish.v1")
def Dish(
    nO: int | None = None,
    nI: int | None = None,
    *,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
    dropout: float | None = None,
    normalize: bool = False,
) -> Model[Floats2d, Floats2d]:
    """An affine map, then Dish: (batch, nI) -> (batch, nO)."""
    layer = dense("dish", forward, nO, nI, init_W or he_normal_init, init_b)
    return with_norm_and_dropout(layer, normalize, dropout)


def forward(model: Model, X: Floats2d, is_train: bool) -> tuple[Floats2d, Callable]:
    return activated(model, X, model.ops.dish, model.ops.backprop_dish)


_DISH = activation("dish", kernels.dish, kernels.backprop_dish)


@lowering(forward, "affine", "gemm", "dish", "backprop_dish")
def _lower(graph: Builder, X: Batch) -> Batch:
    return graph.apply(_DISH, lower_affine(graph, X))
