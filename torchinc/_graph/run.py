"""Running a graph: as one generated function, and backwards from the callbacks that it returns."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from .._plumbing.caching import cached_attribute
from .ir import FLOATS, Graph, Node, Value
from .operations import KernelOps
from .source import Source

Gradients = tuple[Tensor | None, ...]


class Program:
    """A graph that is ready to run. Calls share no state, so threads can make them at once."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_attribute
    def predict(self) -> Callable[..., tuple]:
        """Takes the inputs, and gives the outputs."""
        return generated(self.graph, lambda node: node.operation.fast or node.operation.forward)

    def record(self, *inputs: Any) -> tuple[tuple, Callable[..., Gradients]]:
        """The outputs, and a callback from their gradients to the inputs'."""
        results, count = self._outputs_and_callbacks(*inputs), len(self.graph.outputs)
        return results[:count], partial(self._backprop, results[count:])

    @cached_attribute
    def _recorded(self) -> list[Node]:
        return list(filter(_has_gradient, self.graph.nodes))

    @cached_attribute
    def _outputs_and_callbacks(self) -> Callable[..., tuple]:
        def function_for(node: Node) -> Callable:
            operation = node.operation
            if operation.record is None or not _has_gradient(node):
                return operation.fast or operation.forward
            return partial(operation.record, KernelOps(**operation.kernels))

        return generated(self.graph, function_for, gives_callback=_has_gradient)

    def _backprop(self, callbacks: tuple[Callable, ...], *d_outputs: Tensor | None) -> Gradients:
        totals: dict[Value, Tensor] = {}

        def accumulate(values: tuple[Value, ...], gradients: Gradients) -> None:
            for value, gradient in zip(values, gradients):
                if gradient is not None:
                    totals[value] = totals[value] + gradient if value in totals else gradient

        accumulate(self.graph.outputs, d_outputs)
        for node, callback in zip(reversed(self._recorded), reversed(callbacks)):
            gradients = [totals.pop(value, None) for value in node.outputs]
            if any(gradient is not None for gradient in gradients):
                accumulate(node.inputs, callback(*gradients))
        return tuple(map(totals.get, self.graph.inputs))


def _has_gradient(node: Node) -> bool:
    return bool(node.operation.record) and any(value.dtype == FLOATS for value in node.outputs)


def generated(
    graph: Graph,
    function_for: Callable[[Node], Callable],
    gives_callback: Callable[[Node], bool] = lambda node: False,
) -> Callable[..., tuple]:
    """Straight-line Python from the inputs to the outputs, followed by any callbacks.

    It has no loop for a short call to pay for, or for torch's exporters to follow, and it frees
    each value after its last use.
    """
    values = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
    names = {value: f"v{index}" for index, value in enumerate(values)}
    last_use = {v: i for i, node in enumerate(graph.nodes) for v in (*node.inputs, *node.outputs)}
    last_use.update(dict.fromkeys(graph.outputs, -1))

    def listed(some: tuple[Value, ...]) -> str:
        return "".join(f"{names[value]}, " for value in some)

    source, results = Source(), listed(graph.outputs)
    for index, node in enumerate(graph.nodes):
        options = (f"{name}={source.name(_runnable(each))}" for name, each in node.options.items())
        call = f"{source.name(function_for(node))}({listed(node.inputs)}{', '.join(options)})"
        target = f"({listed(node.outputs)})" if node.operation.gives_tuple else listed(node.outputs)
        target = target.removesuffix(", ")
        if gives_callback(node):
            target, results = f"{target}, callback{index}", f"{results}callback{index}, "
        source.lines.append(f"{target} = {call}")
        used = dict.fromkeys((*node.inputs, *node.outputs))
        source.lines += [f"del {names[value]}" for value in used if last_use[value] == index]
    source.lines.append(f"return ({results})")
    return source.function(names[value] for value in graph.inputs)


def _runnable(option: Any) -> Any:
    return Program(option) if isinstance(option, Graph) else option
