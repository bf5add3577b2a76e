"""What the pooling layers share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import FLOATS, Declined, Operation, Recorded, Tracer, Value
from .._graph.operations import on_device
from ..kernels.devices import sent
from ..types._validation import check_gradient_shape


def pooling(
    name: str, kernel: Callable, gradient: Callable, *, takes_empty: bool, picks_rows: bool = False
) -> Operation:
    """(rows, width), (seqs,) -> (seqs, width), by the method of `Ops` with this name.

    kernel: takes the rows and the lengths. It gives the result, and perhaps more for `gradient`.
    gradient: takes dY, whatever more the kernel gave, the lengths, and the number of rows.
    picks_rows: whether the method gives its gradient positions, to use in place of the lengths.
    """

    def reduce(X: Tensor, lengths: Tensor) -> Any:
        if not (takes_empty or all(lengths.tolist())):
            raise Declined
        result = kernel(X, sent(lengths, X.device))
        return (result, lengths) if picks_rows else result

    def backprop_reduce(dY: Tensor, *kept: Tensor) -> Tensor:
        return gradient(dY, *kept[:-1], sent(kept[-1], dY.device), sum(kept[-1].tolist()))

    def record(ops: Any, X: Array, lengths: Array) -> Recorded:
        Y, *kept = _as_tuple(getattr(ops, name)(X, lengths))
        shape, kept = Y.shape, kept if picks_rows else [*kept, lengths]

        def backprop(dY: Array) -> tuple[Array]:
            check_gradient_shape(shape, dY)
            return (getattr(ops, f"backprop_{name}")(dY, *kept),)

        return Y, backprop

    def trace(g: Tracer, X: Value, lengths: Value) -> Value:
        return g.add(operation, [X, lengths], Value(FLOATS, lengths.batch_dim, g.floats(X).shape))[
            0
        ]

    operation = Operation(
        name,
        on_device(lambda X, lengths: _as_tuple(kernel(X, lengths))[0]),
        record,
        {name: reduce, f"backprop_{name}": backprop_reduce},
        fast=lambda X, lengths: _as_tuple(reduce(X, lengths))[0],
        trace=trace,
    )
    return operation


def _as_tuple(result: Any) -> tuple:
    return result if isinstance(result, tuple) else (result,)
