"""What the pooling layers share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Declined, Operation, Value, lowering
from .._graph.ir import FLOATS
from .._graph.operations import Recorded
from ..kernels.devices import sent
from ..model import Model
from ..types import Ragged
from ..types._validation import check_gradient_shape
from ._packing import with_lengths_on_device


def pooled(
    model: Model, Xr: Ragged, Y: Array, backprop_op: Callable[..., Array], *context: Array
) -> tuple[Array, Callable]:
    """A pooling layer's result, whose gradient is `backprop_op(dY, *context)`."""
    shape, lengths = Y.shape, Xr.lengths

    def backprop(dY: Array) -> Ragged:
        check_gradient_shape(shape, dY)
        return Ragged(backprop_op(dY, *context), lengths)

    return Y, backprop


def lower_pooling(
    forward: Callable,
    name: str,
    kernel: Callable[..., Tensor],
    record: Callable[..., Recorded],
    takes_empty: bool = False,
) -> None:
    """Register a pooling layer's lowering. `kernel` and `record` take the rows and the lengths."""

    def checked(function: Callable) -> Callable:
        def run(X: Tensor, lengths: Tensor) -> Any:
            if not (takes_empty or all(lengths.tolist())):
                raise Declined
            return function(X, sent(lengths, X.device))

        return run

    operation = Operation(name, with_lengths_on_device(kernel), checked(record), checked(kernel))

    @lowering(forward, name, f"backprop_{name}")
    def lower(graph: Builder, X: Batch) -> Batch:
        _, data, lengths, _ = graph.sequences(X, "ragged")
        Y = Value(FLOATS, lengths.rows, graph.floats(data).shape)
        return graph.add(operation, [data, lengths], Y)[0]
