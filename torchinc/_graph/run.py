"""Running a graph eagerly, forwards and backwards."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from torch import Tensor

from .ir import FLOATS, Graph, Node, Value

Gradients = tuple[Tensor | None, ...]


class _Step(NamedTuple):
    forward: Callable[..., Any]
    read: Callable[[list[Any]], Sequence[Any]]  # Picks the inputs from a call's list of values.
    inputs: tuple[int, ...]  # Places in that list.
    outputs: tuple[int, ...]
    spent: tuple[int, ...]  # Those that no later step reads.
    record: Callable[..., Any] | None


class Program:
    """A graph that is ready to run. Calls share no state, so threads can make them at once."""

    def __init__(self, graph: Graph) -> None:
        values = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
        place = {value: index for index, value in enumerate(values)}
        self._unset = [None] * (len(values) - len(graph.inputs))
        self._inputs = range(len(graph.inputs))
        self._outputs = [place[value] for value in graph.outputs]
        self._steps = []
        needed: set[Value] = set(graph.outputs)
        for node in reversed(graph.nodes):
            spent = {*node.inputs, *node.outputs} - needed
            needed.update(node.inputs)
            places = (tuple(map(place.__getitem__, v)) for v in (node.inputs, node.outputs, spent))
            inputs, outputs, last_read = places
            step = _Step(_forward(node), _reader(inputs), inputs, outputs, last_read, _record(node))
            self._steps.append(step)
        self._steps.reverse()
        self._forwards = [(s.forward, s.read, s.outputs, s.spent) for s in self._steps]

    def predict(self, inputs: Sequence[Any]) -> list[Tensor]:
        """Keeps each value only until its last use."""
        values: list[Any] = [*inputs, *self._unset]
        for forward, read, writes, spent in self._forwards:
            result = forward(*read(values))
            if type(result) is tuple:
                for place, value in zip(writes, result):
                    values[place] = value
            else:
                values[writes[0]] = result
            for place in spent:
                values[place] = None
        return [values[place] for place in self._outputs]

    def record(self, inputs: Sequence[Any]) -> tuple[list[Tensor], Callable[..., Gradients]]:
        """The outputs, and a callback from their gradients to the inputs'."""
        values: list[Any] = [*inputs, *self._unset]
        tape = []
        for step in self._steps:
            arguments = step.read(values)
            if step.record is None:
                result = step.forward(*arguments)
            else:
                result, callback = step.record(*arguments)
                tape.append((step, callback))
            for place, value in zip(step.outputs, result if type(result) is tuple else [result]):
                values[place] = value
            for place in step.spent:
                values[place] = None
        return [values[place] for place in self._outputs], partial(self._backprop, tape)

    def _backprop(self, tape: list[tuple[_Step, Callable]], *d_outputs: Tensor | None) -> Gradients:
        totals: dict[int, Tensor] = {}

        def accumulate(places: Sequence[int], gradients: Gradients) -> None:
            for place, gradient in zip(places, gradients):
                if gradient is not None:
                    totals[place] = totals[place] + gradient if place in totals else gradient

        accumulate(self._outputs, d_outputs)
        for step, callback in reversed(tape):
            gradients = [totals.pop(place, None) for place in step.outputs]
            if any(gradient is not None for gradient in gradients):
                accumulate(step.inputs, callback(*gradients))
        return tuple(map(totals.get, self._inputs))


def _reader(places: tuple[int, ...]) -> Callable[[list[Any]], Sequence[Any]]:
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))


def _with_options(function: Callable, node: Node) -> Callable:
    return partial(function, **node.options) if node.options else function


def _forward(node: Node) -> Callable:
    return _with_options(node.operation.eager or node.operation.forward, node)


def _record(node: Node) -> Callable | None:
    record = node.operation.record
    has_gradient = any(value.dtype == FLOATS for value in node.outputs)
    return _with_options(record, node) if record and has_gradient else None
