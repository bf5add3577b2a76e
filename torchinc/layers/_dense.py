"""What the dense layers with an activation share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Operation, Recorded
from ..model import Model
from .chain import chain
from .dropout import Dropout
from .layernorm import LayerNorm


def activation(
    name: str, kernel: Callable[..., Tensor], gradient: Callable[..., Tensor], keep: str = "X"
) -> Operation:
    """A function of each value, which `Ops` has under this name, with "backprop_" for its gradient.

    keep: what the gradient takes after dY: the input "X", the output "Y", or "XY". Any options
        follow, in order.
    """
    backprop_name = f"backprop_{name}"

    def record(ops: Any, X: Array, **options: Any) -> Recorded:
        Y = getattr(ops, name)(X, *options.values())
        kept = (X, Y) if keep == "XY" else (X if keep == "X" else Y,)
        return Y, lambda dY: (getattr(ops, backprop_name)(dY, *kept, *options.values()),)

    return Operation(name, kernel, record, {name: kernel, backprop_name: gradient}, is_rowwise=True)


def with_norm_and_dropout(layer: Model, normalize: bool, dropout: float | None) -> Model:
    if normalize:
        layer = chain(layer, LayerNorm(layer.maybe_get_dim("nO")))
    return layer if dropout is None else chain(layer, Dropout(dropout))
