"""What a graph is made of. It is plain data, which refers to no model and no array, and prints."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

FLOATS = "float32"
IDS = "int64"
KEYS = "uint64"  # Held as the int64 with the same bits.
LENGTHS = "lengths"  # An int64 vector that stays on the host, where reading it is free.
NUMBER = "number"  # A Python number that may differ on each call, such as a dropout rate.
OBJECTS = "objects"  # Not a tensor: a list of spaCy's Docs, the `Ops`, or a torch module.
UNKNOWN = "unknown"  # A tensor whose shape can't be told in advance. No operation takes one.

Recorded: TypeAlias = tuple[Any, Callable[..., tuple]]


@dataclass(frozen=True, eq=False)
class Operation:
    """One step of a layer or of a graph. Each function takes the inputs, and options by keyword.

    forward: the result alone, from tensors. torch can export it, unless it takes OBJECTS.
    record: takes `ops` first. Gives the result, and a callback from its gradients to a tuple of the
        first inputs' gradients. Without it, no gradient passes through. A layer on its own calls it
        with its `Ops` and arrays, and a graph with `kernels` and tensors.
    kernels: the kernel for each method of `Ops` that `record` calls.
    stands_for: any other methods that its layer calls on its own.
    fast: a faster version of `forward`, for eager calls.
    on_arrays: stands in for `record` in a layer on its own, if that takes input that no graph does.
    trace: takes a `Tracer` first, checks the inputs, and adds the node with its output's shape.
        By default the first input is a matrix of floats, and the output is like it.
    is_rowwise: whether an output row depends only on the same input row, and on as many rows on
        either side as the option "window" says.
    may_mix_sequences: whether it could, even though it is given their lengths.
    gives_tuple: whether the result is a tuple, with a tensor for each of the node's outputs.

    None of them writes to an argument.
    """

    name: str
    forward: Callable[..., Any]
    record: Callable[..., Recorded] | None = None
    kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    stands_for: tuple[str, ...] = ()
    fast: Callable[..., Any] | None = None
    on_arrays: Callable[..., Recorded] | None = None
    trace: Callable[..., Any] | None = None
    is_rowwise: bool = False
    is_random: bool = False
    may_mix_sequences: bool = False
    gives_tuple: bool = False

    @property
    def methods(self) -> set[str]:
        """Those of `Ops` that a graph with this operation bypasses."""
        return {*self.kernels, *self.stands_for}


class Declined(Exception):
    """An operation won't take this input. The layers get it instead, and answer or raise."""


@dataclass(frozen=True, eq=False)
class Value:
    """A graph's input, a parameter, or a node's output.

    batch_dim: a symbol for the dynamic first dimension. Values with the same symbol have the same
        number of rows. It is None where there is no such dimension, as for parameters.
    shape: the other dimensions.
    """

    dtype: str
    batch_dim: Hashable = None
    shape: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return self.shape[-1]


class Node(NamedTuple):
    """An option may be a graph, which the operation gets as a `Program`."""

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

    def __str__(self) -> str:
        return "\n".join(_Printer().lines(self, "graph"))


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


# What a layer takes and gives while it is traced: a Value, Sequences, a Bag, or a tuple of batches.
Batch: TypeAlias = Any


def values_in(batch: Batch) -> list[Value]:
    if isinstance(batch, Value):
        return [batch]
    parts = (batch.data, batch.lengths) if isinstance(batch, Sequences) else batch
    return [value for part in parts for value in values_in(part)]


class _Printer:
    """Numbers values and batch dimensions in the order in which they appear."""

    def __init__(self) -> None:
        self._values: dict[Value, int] = {}
        self._dims: dict[Hashable, int] = {}

    def lines(self, graph: Graph, title: str) -> Iterator[str]:
        yield f"{title}({', '.join(map(self._declared, graph.inputs))}):"
        for node in graph.nodes:
            subgraphs = {k: v for k, v in node.options.items() if isinstance(v, Graph)}
            options = [f"{k}={v!r}" for k, v in node.options.items() if k not in subgraphs]
            arguments = ", ".join([*map(self._name, node.inputs), *options])
            outputs = ", ".join(map(self._declared, node.outputs))
            yield f"  {outputs} = {node.operation.name}({arguments})"
            for name, subgraph in subgraphs.items():
                yield from (f"    {line}" for line in self.lines(subgraph, name))
        yield f"  return {', '.join(map(self._name, graph.outputs))}"

    def _name(self, value: Value) -> str:
        return f"%{self._values.setdefault(value, len(self._values))}"

    def _declared(self, value: Value) -> str:
        sizes = list(map(str, value.shape))
        if value.batch_dim is not None:
            sizes.insert(0, f"n{self._dims.setdefault(value.batch_dim, len(self._dims))}")
        return f"{self._name(value)}: {value.dtype}[{', '.join(sizes)}]".removesuffix("[]")
