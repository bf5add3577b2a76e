"""Layers that are exported as a torch module: users' own, and wrapped ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._graph import Batch, Builder, Operation, Sequences, Value
from .._graph.ir import FLOATS, LENGTHS, OBJECTS, values_in
from .._graph.operations import size_from
from ..kernels import packing
from ..kernels.precision import without_cpu_autocast
from ..layers import pytorchwrapper as wrapper
from ..model import Model
from ..model._observers import forward_of

_BUILDERS: dict[int, tuple[Callable, Callable[[Model], torch.nn.Module]]] = {}
# Counts that tell a row for each input row from a row for each sequence.
_SAMPLE_LENGTHS = (3, 1, 3), (1, 4)
_DEFAULT = wrapper.convert_pytorch_default_inputs, wrapper.convert_pytorch_default_outputs
_RECURRENT = wrapper.convert_rnn_inputs, wrapper.convert_rnn_outputs


def register(forward: Callable, build: Callable[[Model], torch.nn.Module]) -> None:
    _BUILDERS[id(forward)] = forward, build  # A callable may not be hashable.


def _converters(layer: Model) -> tuple[Any, Any] | None:
    if forward_of(layer) is not wrapper.forward or not layer.shims:
        return None
    return layer.attrs.get("convert_inputs"), layer.attrs.get("convert_outputs")


def module_for(layer: Model) -> torch.nn.Module | None:
    """The module that stands for the layer, if one does."""
    if id(forward_of(layer)) in _BUILDERS:
        module = _BUILDERS[id(forward_of(layer))][1](layer)
        if not isinstance(module, torch.nn.Module):
            found = type(module).__name__
            raise TypeError(f"The lowering of '{layer.name}' gave a {found}, not a torch module.")
        return module
    return layer.shims[0]._model if _converters(layer) in (_DEFAULT, _RECURRENT) else None


def lower_module(
    graph: Builder, X: Batch, layer: Model, module: torch.nn.Module, handle: Value
) -> Batch:
    """`handle` is the graph's input by which the module arrives."""
    is_wrapped = id(forward_of(layer)) not in _BUILDERS
    if is_wrapped and _converters(layer) == _RECURRENT:
        return _lower_recurrent(graph, X, module, handle)
    inputs = values_in(X)
    graph.require(all(value.dtype != OBJECTS for value in inputs), "its input is not arrays")
    if is_wrapped:
        items = X if type(X) is tuple else [X]
        graph.require(all(isinstance(item, Value) for item in items), "its input is not arrays")
    results = [_tried(graph, _call, module, inputs, lengths) for lengths in _SAMPLE_LENGTHS]
    parts = [[result] if isinstance(result, Tensor) else result for result in results]
    is_flat = all(type(p) in (list, tuple) and all(isinstance(Y, Tensor) for Y in p) for p in parts)
    graph.require(is_flat, "its module gives something other than a tensor, or a tuple of them")
    outputs = [_described(graph, X, samples) for samples in zip(*parts)]
    graph.add(_CALL, [handle, *inputs], *(values_in(Y)[0] for Y in outputs))
    return outputs[0] if isinstance(results[0], Tensor) else tuple(outputs)


def _call(module: Any, *inputs: Tensor) -> Any:
    result = module(*inputs)
    return tuple(result) if isinstance(result, list | tuple) else result


def _call_recurrent(module: Any, X: Tensor, lengths: Tensor) -> Tensor:
    steps, on_device = size_from(lengths.max()), lengths.to(X.device)
    places = packing.places_by_step(on_device, X.shape[0])
    grid = packing.to_steps(X, places, steps, lengths.shape[0])
    Y = without_cpu_autocast(lambda X: module(X, None)[0], grid, torch.float32)
    return Y.flatten(0, 1).index_select(0, places)


_CALL = Operation("module", _call)
_CALL_RECURRENT = Operation("recurrent_module", _call_recurrent)


def _lower_recurrent(graph: Builder, X: Batch, module: torch.nn.Module, handle: Value) -> Batch:
    data = graph.floats(graph.sequences(X, "padded").data)
    is_causal = isinstance(module, torch.nn.RNNBase) and not module.bidirectional
    graph.require(not getattr(module, "batch_first", False), "its module reads across sequences")
    graph.require(
        is_causal or data in graph.padded_with_zeros,
        "it reads its input's padding, which the layer before it has written to",
    )
    sample = _tried(graph, _call_recurrent, module, [data, X.lengths], _SAMPLE_LENGTHS[0])
    Y = Value(FLOATS, data.rows, tuple(sample.shape[1:]))
    return X.with_data(graph.add(_CALL_RECURRENT, [handle, data, X.lengths], Y)[0])


def _tried(
    graph: Builder, call: Callable, module: torch.nn.Module, inputs: list[Value], lengths: tuple
) -> Any:
    """What a module gives for zeros: the only way to learn its output's shape."""
    weights = next(module.parameters(), torch.zeros((), dtype=torch.float32, device="cpu"))

    def sample(value: Value) -> Tensor:
        if value.dtype == LENGTHS:
            return torch.tensor(lengths, device=weights.device)
        dtype = torch.float32 if value.dtype == FLOATS else torch.int64
        return torch.zeros(sum(lengths), *value.shape, dtype=dtype, device=weights.device)

    try:
        with torch.no_grad():
            return call(module, *map(sample, inputs))
    except Exception as error:
        graph.refuse(f"its module fails on its input, with {type(error).__name__}: {error}")


def _described(graph: Builder, X: Batch, samples: tuple[Tensor, ...]) -> Batch:
    shapes = {tuple(Y.shape[1:]) for Y in samples}
    is_floats = all(Y.ndim and Y.is_floating_point() for Y in samples)
    graph.require(is_floats and len(shapes) == 1, "its module doesn't give rows of floats")
    shape, rows = shapes.pop(), [len(Y) for Y in samples]
    if rows == list(map(sum, _SAMPLE_LENGTHS)):
        Y = Value(FLOATS, values_in(X)[0].rows, shape)
        return X.with_data(Y) if isinstance(X, Sequences) else Y
    is_pooled = isinstance(X, Sequences) and rows == list(map(len, _SAMPLE_LENGTHS))
    return Value(FLOATS, X.lengths.rows if is_pooled else object(), shape)
