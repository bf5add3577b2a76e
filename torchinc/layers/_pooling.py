"""What the pooling layers share."""

from collections.abc import Callable

from .._arrays.bridge import Array
from ..model import Model
from ..types import Ragged
from ..types._validation import check_gradient_shape


def pooled(
    model: Model, Xr: Ragged, Y: Array, backprop_op: Callable[..., Array], *context: Array
) -> tuple[Array, Callable]:
    """A pooling layer's result, whose gradient is `backprop_op(dY, *context)`."""
    shape, lengths = Y.shape, Xr.lengths

    def backprop(dY: Array) -> Ragged:
        check_gradient_shape(shape, dY)
        return Ragged(backprop_op(dY, *context), lengths)

    return Y, backprop
