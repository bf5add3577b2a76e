"""The first part of a graph's call: from a batch to all that the call keeps of it."""

from torch import Tensor

from ..types._nested import shallow_copy
from .batches import unpack
from .ir import LENGTHS, NUMBER, OBJECTS, Batch, Graph, Node, Operation, Value, values_in


def _most_rows(*tensors: Tensor) -> int:
    return max([each.shape[0] for each in tensors])


_MOST_ROWS = Operation("rows", _most_rows)
_SUM = Operation("rows", sum)


def reading(X: Batch, readers: tuple[Node, ...], read: tuple[Value, ...]) -> Graph:
    """Takes the `Ops` and the batch. Gives a copy of its containers, its size in rows, and `read`.

    readers: the nodes that take Docs.
    read: the `Ops`, the values in X, and the readers' outputs.
    """
    ops, batch, rows = read[0], Value(OBJECTS), Value(NUMBER)
    if isinstance(X, Value) and X.dtype == OBJECTS:
        copy, nodes = X, [Node(Operation("copy", list.copy), (batch,), (X,), {})]
    else:
        copy = Value(OBJECTS)
        unpacking = Operation(
            "unpack", lambda ops, given: unpack(ops, X, given, list), gives_tuple=True
        )
        nodes = [
            Node(Operation("copy", shallow_copy), (batch,), (copy,), {}),
            Node(unpacking, (ops, copy), tuple(values_in(X)), {}),
        ]
    tensors = tuple(value for value in read if value.dtype not in (OBJECTS, LENGTHS))
    lengths = tuple(value for value in read if value.dtype == LENGTHS)
    # Adding up a sentence's lengths is cheaper than asking a tensor for its shape.
    count = (_SUM, lengths) if copy is X else (_MOST_ROWS, tensors)
    nodes += [*readers, Node(*count, (rows,), {})]
    return Graph((ops, batch), tuple(nodes), (copy, rows, *read))
