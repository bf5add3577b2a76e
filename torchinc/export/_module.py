"""The torch module that runs a traced model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import as_tensor
from .._graph import (
    FLOATS,
    LENGTHS,
    OBJECTS,
    Batch,
    Declined,
    Graph,
    Kind,
    Node,
    Sequences,
    Value,
    generated,
    kind_of,
    placeholder,
    unpack,
    values_in,
)
from ..backends import NumpyOps
from ..kernels.modes import is_for_onnx, ordinary_mode
from ..model import Model
from ..model._collect import nodes_of
from ..nn._module import child_name
from ..types import Padded
from . import _custom
from ._repeated_indices import AddingByScatter
from ._tracing import ExportError, ModelTracer, Traced, signature

_HOST = NumpyOps()
_NO_WEIGHTS = numpy.zeros(0, numpy.float32)


class Input(NamedTuple):
    """One of the tensors that a module takes for Docs.

    source: the node that reads it from them.
    """

    name: str
    value: Value
    source: Node


class _Call(NamedTuple):
    """How to answer a call with one signature, as plain data that torch's exporters can follow."""

    signature: tuple[tuple[bool, int], ...]
    stacked: tuple[int, ...]  # The arguments that are 3-d arrays.
    numbers: tuple[float, ...]
    weights: tuple[tuple[str, str | None, tuple[int, ...]], ...]
    run: Callable[..., tuple]  # Takes the Ops, the arguments, the numbers and the weights.
    output: (
        Any  # A place among its results, a pair for a 3-d array, or a list of these for a tuple.
    )


class ExportedModule(torch.nn.Module):
    """What `to_torch` gives. It has a child for each layer with weights, as `as_module`'s has."""

    def __init__(self, model: Model, example: Any = None) -> None:
        super().__init__()
        # The layers are kept without their weights, to be traced again after unpickling.
        self._layers = model.copy()
        self._names: dict[int, str] = {}
        self._shapes: dict[tuple[int, str], tuple[int, ...]] = {}
        self._stand_ins: list[int] = []
        with ordinary_mode():
            self._adopt_weights(model)
        self.eval()
        tracer = self._tracer()
        self._kinds = [_kind_of(example)] if example is not None else tracer.infer_kinds()
        self._compile(tracer)

    def _adopt_weights(self, model: Model) -> None:
        places = {layer: place for place, layer in enumerate(nodes_of(self._layers))}
        originals, counts, tied = nodes_of(model), Counter[str](), dict[int, Any]()
        waiting = [self._layers]
        while waiting:  # Depth first, but not into a layer that a module stands for.
            layer = waiting.pop()
            place = places.pop(layer, None)
            if place is None:
                continue
            child = _custom.module_for(layer)
            if child is None:
                waiting += reversed(layer.layers)
                child = self._parameters_of(layer, place, originals[place], tied)
            else:
                self._stand_ins.append(place)
            if child is not None:
                self._names[place] = child_name(layer, counts)
                self.add_module(self._names[place], child)

    def _parameters_of(
        self, layer: Model, place: int, original: Model, tied: dict[int, Any]
    ) -> torch.nn.Module | None:
        holder = torch.nn.Module()
        for name in filter(layer.has_param, layer.param_names):
            tensor = as_tensor(layer.get_param(name)).contiguous()
            if tensor.is_floating_point():
                self._shapes[place, name] = tuple(tensor.shape)
                parameter = tied.setdefault(
                    id(original.get_param(name)), torch.nn.Parameter(tensor)
                )
                holder.register_parameter(name.replace(".", "_"), parameter)
        return holder if layer.param_names else None

    def _tracer(self) -> ModelTracer:
        layers = nodes_of(self._layers)
        for layer in layers:
            layer.ops = _HOST
        for (place, name), shape in self._shapes.items():
            layers[place].set_param(name, numpy.broadcast_to(numpy.float32(0), shape))
        modules = {
            layers[place]: self.get_submodule(self._names[place]) for place in self._stand_ins
        }
        return ModelTracer(self._layers, modules)

    def _compile(self, tracer: ModelTracer) -> None:
        modes = [(module, module.training) for module in self.modules()]
        self.eval()  # Tracing tries wrapped modules out, which must leave them as they are.
        try:
            self._traced = {kind: tracer.trace(kind, False) for kind in self._kinds}
            for_training = dict(tracer.fitting(self._kinds, is_train=True))
        finally:
            for module, is_training in modes:
                module.training = is_training
        self._calls = [
            [self._as_call(*pair) for pair in each.items()] for each in (self._traced, for_training)
        ]
        for layer in nodes_of(self._layers):
            layer._params._grads.clear()
            for name in filter(layer.has_param, layer.param_names):
                layer.set_param(name, _NO_WEIGHTS)

    def _as_call(self, kind: Kind, traced: Traced) -> _Call:
        graph, read = traced.graph, _inputs_from_docs(traced)
        held = graph.inputs[1 + len(values_in(traced.input)) :]
        given = [each.value for each in read] if kind.form == "objects" else values_in(traced.input)
        nodes = tuple(node for node in graph.nodes if all(node is not each.source for each in read))
        graph = Graph((graph.inputs[0], *given, *held), nodes, tuple(values_in(traced.output)))
        place = graph.outputs.index

        def output(batch: Batch) -> Any:
            if type(batch) is tuple:
                return list(map(output, batch))
            if isinstance(batch, Sequences) and batch.form == "3d":
                return place(batch.data), place(batch.lengths)
            if isinstance(batch, Value | Sequences):
                return place(values_in(batch)[0])
            raise ExportError("A model can't end with n-grams, as a graph doesn't sort them.")

        return _Call(
            signature(kind) or tuple((v.dtype == FLOATS, len(v.shape) + 1) for v in given),
            tuple(index for index, form in enumerate(_forms(kind)) if form == "3d"),
            traced.numbers,
            tuple(
                (self._names[layer], name and name.replace(".", "_"), value.shape)
                for (layer, name), value in zip(traced.weights, held[len(traced.numbers) :])
            ),
            generated(graph, lambda node: node.operation.forward),
            output(traced.output),
        )

    def forward(self, *inputs: Tensor) -> Any:
        call = self._call_for(inputs)
        values: list[Any] = [None]  # In the place of the Ops.
        for place, X in enumerate(inputs):
            if place in call.stacked:
                values += [X.flatten(0, 1), X.new_full(X.shape[:1], X.shape[1], dtype=torch.int64)]
            else:
                values.append(X if X.is_floating_point() else X.long())
        values += call.numbers
        for child, name, shape in call.weights:
            module = getattr(self, child)
            values.append(module if name is None else getattr(module, name).reshape(shape))
        if not is_for_onnx():
            return _output(call.output, call.run(*values))
        with AddingByScatter():
            return _output(call.output, call.run(*values))

    def _call_for(self, inputs: Sequence[Any]) -> _Call:
        calls = self._calls[self.training]
        if all([isinstance(X, Tensor) for X in inputs]):  # noqa: C419  Older tracers need a list.
            given = tuple([(X.is_floating_point(), X.ndim) for X in inputs])
            for call in calls:
                if call.signature == given:
                    return call
            found = _in_words(given)
        else:
            found = f"({', '.join(type(X).__name__ for X in inputs)})"
        expected = " or ".join(_in_words(call.signature) for call in calls)
        raise TypeError(
            f"This module takes tensors: {expected}, but got {found}. "
            "Its `inputs_for(X)` makes them from the model's input."
        )

    def inputs_for(self, X: Any) -> tuple[Tensor, ...]:
        """The tensors to call the module with, for an input of the model's, such as a list of Docs.

        They are on the host.
        """
        X = _HOST.padded2list(X) if isinstance(X, Padded) else X
        kind = _kind_of(X)
        try:
            if kind.form != "objects":
                return tuple(_tensors(kind, X))
            if kind not in self._traced:
                raise TypeError("This module's model doesn't take Docs.")
            return tuple(
                source.operation.forward(*[X, _HOST][: len(source.inputs)], **source.options)
                for _, _, source in _inputs_from_docs(self._traced[kind])
            )
        except Declined:
            raise ValueError("The input is empty, or its parts don't fit the model.") from None

    def _inputs_from_docs(self) -> list[Input]:
        return _inputs_from_docs(self._traced[Kind("objects")])

    def _keeps_docs_apart(self) -> bool:
        return self._traced[Kind("objects")].keeps_sequences_apart

    def _operations_on(self, value: Value) -> list[str]:
        """The names of those that take one of the inputs from Docs."""
        nodes = self._traced[Kind("objects")].graph.nodes
        return [node.operation.name for node in nodes if value in node.inputs]

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in ("_calls", "_traced")}
        return state | {"_kinds": list(map(_as_plain_data, self._kinds))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_kinds": list(map(_as_kind, state["_kinds"]))})
        self._compile(self._tracer())


def _as_plain_data(kind: Kind) -> tuple:
    return *kind[:3], tuple(map(_as_plain_data, kind.items))


def _as_kind(data: tuple) -> Kind:
    return Kind(data[0], data[1], data[2], tuple(map(_as_kind, data[3])))


def _kind_of(X: Any) -> Kind:
    if isinstance(X, Padded):
        return _kind_of(_HOST.padded2list(X))._replace(form="padded")
    kind = kind_of(X)
    if kind is None:
        raise ExportError(
            "Expected float32 or integer arrays, a list of them, a Ragged, a Padded, a tuple of "
            f"those, or under the hook a list of Docs. This {type(X).__name__} is none of them."
        )
    return kind


def _forms(kind: Kind) -> Iterator[str]:
    """That of each argument."""
    if kind.form == "tuple":
        for item in kind.items:
            yield from _forms(item)
    else:
        yield from [kind.form] * len(signature(kind))


def _tensors(kind: Kind, X: Any) -> list[Tensor]:
    if kind.form == "tuple":
        return [tensor for pair in zip(kind.items, X) for tensor in _tensors(*pair)]
    if kind.form == "3d":
        return [as_tensor(_HOST.asarray(X))]
    return unpack(_HOST, placeholder(kind), X)


def _inputs_from_docs(traced: Traced) -> list[Input]:
    """In the order of the arguments: the lengths come second, as they do for other sequences."""
    if not (isinstance(traced.input, Value) and traced.input.dtype == OBJECTS):
        return []
    readers = [node for node in traced.graph.nodes if traced.input in node.inputs]
    lengths = [node for node in readers if node.outputs[0].dtype == LENGTHS]
    others = [node for node in readers if node.outputs[0].dtype != LENGTHS]
    counts, inputs = Counter[str](), []
    for node in *others[:1], *lengths, *others[1:]:
        name = node.operation.name
        counts[name] += 1
        inputs.append(Input(f"{name}_{counts[name]}".removesuffix("_1"), node.outputs[0], node))
    return inputs


def _output(layout: Any, values: Sequence[Any]) -> Any:
    if isinstance(layout, list):
        return tuple([_output(each, values) for each in layout])
    if isinstance(layout, tuple):
        rows, lengths = values[layout[0]], values[layout[1]]
        return rows.reshape(lengths.shape[0], -1, rows.shape[1])
    return values[layout]


def _in_words(tensors: tuple[tuple[bool, int], ...]) -> str:
    words = [f"{axes}-d {'floats' if is_floats else 'integers'}" for is_floats, axes in tensors]
    return f"({', '.join(words)})"
