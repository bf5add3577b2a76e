"""What a graph is made of. It is plain data, and refers to no model and no array."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

FLOATS = "float32"
IDS = "int64"
KEYS = "uint64"  # Held as the int64 with the same bits.
LENGTHS = "lengths"  # An int64 vector that stays on the host, where reading it is free.
OBJECTS = "objects"  # Not a tensor: a list of spaCy's Docs, or the `Ops`.


@dataclass(frozen=True, eq=False)
class Operation:
    """One step of a graph. Each function takes the node's inputs, and its options by keyword.

    forward: gives a tensor, or a tuple of them. It can be traced, unless it takes OBJECTS.
    record: for training. Gives the same, and a callback from the outputs' gradients to a tuple of
        the first inputs' gradients. Without it, no gradient passes through.
    eager: a faster form of `forward`, for when nothing is being traced.
    is_rowwise: whether an output row depends only on the same input row, and on as many rows on
        either side as the option "window" says.

    None of them writes to an argument.
    """

    name: str
    forward: Callable[..., Any]
    record: Callable[..., tuple[Any, Callable[..., tuple]]] | None = None
    eager: Callable[..., Any] | None = None
    is_rowwise: bool = False
    is_random: bool = False


class Declined(Exception):
    """An operation won't take this input. The layers get it instead, and answer or raise."""


@dataclass(frozen=True, eq=False)
class Value:
    """A graph's input, a parameter, or a node's output.

    rows: names the first axis, whose size varies by call. Values with one name have one size.
        It is None where there is no such axis, as for parameters.
    shape: the other axes.
    """

    dtype: str
    rows: Hashable = None
    shape: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return self.shape[-1]


class Node(NamedTuple):
    operation: Operation
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    options: Mapping[str, Any]

    @property
    def reach(self) -> int:
        """How many rows on either side of a row its output depends on, if it is rowwise."""
        return self.options.get("window", 0)


class Graph(NamedTuple):
    """The nodes are in an order in which they can run."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]


class Sequences(NamedTuple):
    """Sequences that lie end to end, whichever form the layers would hand each other.

    form: "list", "ragged", "padded", or "3d" for an array of equally long sequences.
    gap: the rows that lie before each sequence that isn't empty. Only a graph's output has any.
    """

    form: str
    data: Value
    lengths: Value
    gap: int = 0

    def with_data(self, data: Value) -> "Sequences":
        return self._replace(data=data)

    def as_form(self, form: str) -> "Sequences":
        return self._replace(form=form)


class Bag(NamedTuple):
    """Sequences of hashed features with their amounts, each (rows, k), in no order and with
    repeats. The layers would hand each other sorted, distinct keys."""

    keys: Value
    amounts: Value
    lengths: Value


# What a lowering takes and gives. A plain tuple stands for a tuple of batches.
Batch: TypeAlias = Any


def values_in(batch: Batch) -> list[Value]:
    if isinstance(batch, Value):
        return [batch]
    parts = (batch.data, batch.lengths) if isinstance(batch, Sequences) else batch
    return [value for part in parts for value in values_in(part)]
