"""Writing ONNX nodes by hand, for loops that torch's exporter can't express."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL


def _value_info(name: str, dtype: int, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


class OnnxBuilder:
    """`op.Add(a, [1])` appends a node to the graph, and gives its output's name.

    An input is such a name, or a constant. Constants go to the outermost graph.
    """

    def __init__(self, graph: GraphProto, outer: "OnnxBuilder | None" = None) -> None:
        self.graph = graph
        self._root: GraphProto = graph if outer is None else outer._root
        self._counter: Iterator[int] = count() if outer is None else outer._counter

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *inputs, **options: self.add(operator, inputs, 1, **options)[0]

    def add(self, operator: str, inputs: Any, outputs: int, **options: Any) -> list[str]:
        names = [self._name(operator) for _ in range(outputs)]
        given = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(operator, given, names, **options))
        return names

    def input(self, name: str, dtype: int, *shape: int | str) -> str:
        self.graph.input.append(_value_info(name, dtype, *shape))
        return name

    def output(self, name: str, value: str, dtype: int, *shape: int | str) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(_value_info(name, dtype, *shape))

    def loop_body(self) -> "OnnxBuilder":
        """Its first inputs, the iteration number and the condition, are declared already."""
        body = OnnxBuilder(helper.make_graph([], self._name("body"), [], []), self)
        body.input(self._name("iteration"), INT64)
        body.input(self._name("condition"), BOOL, 1)
        return body

    def loop_output(self, value: str, dtype: int, *shape: int | str) -> None:
        """Declare an output of a loop's body."""
        self.graph.output.append(_value_info(value, dtype, *shape))

    def arange(self, count: str, first: int = 0) -> str:
        """(count,): consecutive integers from `first`. `count` has one element."""
        return self.Range(first, self.Add(self.Squeeze(count), first), 1)

    def full(self, count: str, value: int) -> str:
        return self.Expand([value], count)

    def _name(self, kind: str) -> str:
        return f"steps_{kind}_{next(self._counter)}"

    def _constant(self, value: Any) -> str:
        array, name = numpy.asarray(value), self._name("constant")
        widened = array.astype(numpy.int64) if array.dtype.kind in "iu" else array
        self._root.initializer.append(numpy_helper.from_array(widened, name))
        return name
