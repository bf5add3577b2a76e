"""What the pooling layers share."""

from collections.abc import Callable

from .._bridge import Array
from .._validation import ArrayInfo
from ..model import Model
from ..types import Ragged


def pooled(
    model: Model, Xr: Ragged, Y: Array, backprop_op: Callable[..., Array], *context: Array
) -> tuple[Array, Callable]:
    """A pooling layer's result, whose gradient is `backprop_op(dY, *context)`."""
    expected, lengths = ArrayInfo.from_array(Y), Xr.lengths

    def backprop(dY: Array) -> Ragged:
        expected.check_consistency(dY)
        return Ragged(backprop_op(dY, *context), lengths)

    return Y, backprop
