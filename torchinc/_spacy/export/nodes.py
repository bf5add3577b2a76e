"""Writing ONNX nodes by hand, for loops that torch's exporter can't express."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL


def declared(name: str, dtype: int, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


class Nodes:
    """`op.Add(a, [1])` appends a node to the graph, and gives its output's name.

    An input is such a name, or a constant. Constants go to the outermost graph.
    """

    def __init__(self, graph: GraphProto, outer: "Nodes | None" = None) -> None:
        self.graph = graph
        self._outermost: GraphProto = graph if outer is None else outer._outermost
        self._numbers: Iterator[int] = count() if outer is None else outer._numbers

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *inputs, **options: self.add(operator, inputs, 1, **options)[0]

    def add(self, operator: str, inputs: Any, outputs: int, **options: Any) -> list[str]:
        names = [self._name(operator) for _ in range(outputs)]
        given = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(operator, given, names, **options))
        return names

    def input(self, name: str, dtype: int, *shape: int | str) -> str:
        self.graph.input.append(declared(name, dtype, *shape))
        return name

    def output(self, name: str, value: str, dtype: int, *shape: int | str) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(declared(name, dtype, *shape))

    def loop_body(self) -> "Nodes":
        """Its first two inputs, the count of rounds and the condition, are declared already."""
        body = Nodes(helper.make_graph([], self._name("body"), [], []), self)
        body.input(self._name("round"), INT64)
        body.input(self._name("goes_on"), BOOL, 1)
        return body

    def gives(self, value: str, dtype: int, *shape: int | str) -> None:
        """Declare an output of a loop's body."""
        self.graph.output.append(declared(value, dtype, *shape))

    def numbers(self, count: str, first: int = 0) -> str:
        """(count,): `first` and those after it. `count` has one element."""
        return self.Range(first, self.Add(self.Squeeze(count), first), 1)

    def filled(self, count: str, value: int) -> str:
        return self.Expand([value], count)

    def _name(self, kind: str) -> str:
        return f"steps_{kind}_{next(self._numbers)}"

    def _constant(self, value: Any) -> str:
        array, name = numpy.asarray(value), self._name("constant")
        whole = array.astype(numpy.int64) if array.dtype.kind in "iu" else array
        self._outermost.initializer.append(numpy_helper.from_array(whole, name))
        return name
