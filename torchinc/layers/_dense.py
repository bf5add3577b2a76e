"""What the dense layers with an activation share."""

from collections.abc import Callable

from .._arrays.bridge import Array
from ..model import Model
from .chain import chain
from .dropout import Dropout
from .layernorm import LayerNorm
from .linear import affine


def activated(
    model: Model, X: Array, activate: Callable, backprop_activation: Callable, keep: str = "X"
) -> tuple[Array, Callable]:
    """The affine map and an activation, whose gradient takes its input "X", output "Y" or "XY"."""
    scores, backprop_affine = affine(model, X)
    Y = activate(scores)
    kept = [{"X": scores, "Y": Y}[name] for name in keep]
    return Y, lambda dY: backprop_affine(backprop_activation(dY, *kept))


def with_norm_and_dropout(layer: Model, normalize: bool, dropout: float | None) -> Model:
    if normalize:
        layer = chain(layer, LayerNorm(layer.maybe_get_dim("nO")))
    return layer if dropout is None else chain(layer, Dropout(dropout))
