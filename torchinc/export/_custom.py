"""Layers that are exported as a torch module: users' own, and wrapped ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._arrays.host import CPU
from .._graph import (
    FLOATS,
    Batch,
    Operation,
    Sequences,
    Tracer,
    Value,
    sampled,
    values_in,
)
from .._graph.operations import size_from
from ..kernels import packing
from ..kernels.modes import is_for_onnx
from ..kernels.precision import without_cpu_autocast
from ..layers import pytorchwrapper as wrapper
from ..model import Model
from ..model._observers import forward_of

_BUILDERS: dict[int, tuple[Callable, Callable[[Model], torch.nn.Module]]] = {}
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


def trace_module(
    g: Tracer, X: Batch, layer: Model, module: torch.nn.Module, handle: Value
) -> Batch:
    """`handle` is the graph's input by which the module arrives."""
    is_wrapped = id(forward_of(layer)) not in _BUILDERS
    if is_wrapped and _converters(layer) == _RECURRENT:
        return _trace_recurrent(g, X, module, handle)
    if is_wrapped:
        items = X if type(X) is tuple else [X]
        g.require(all(isinstance(item, Value) for item in items), "its input is not arrays")
    samples = sampled(g, module, X, device=_device_of(module))
    parts = [[result] if isinstance(result, Tensor) else result for result in samples.results]
    is_flat = all(type(p) in (list, tuple) and all(isinstance(Y, Tensor) for Y in p) for p in parts)
    g.require(is_flat, "its module gives something other than a tensor, or a tuple of them")
    values = [_floats(g, samples.described(g, X, tensors)) for tensors in zip(*parts)]
    g.add(_CALL, [handle, *values_in(X)], *values)
    rows = X.data.batch_dim if isinstance(X, Sequences) else None
    Ys = [X.with_data(Y) if Y.batch_dim is rows else Y for Y in values]
    return Ys[0] if isinstance(samples.results[0], Tensor) else tuple(Ys)


def _call(module: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
    result = module(*inputs)
    return tuple(result) if isinstance(result, list | tuple) else (result,)


def _call_recurrent(module: Any, X: Tensor, lengths: Tensor) -> Tensor:
    steps, on_device = size_from(lengths.max()), lengths.to(X.device)
    places = packing.places_by_step(on_device, X.shape[0])
    grid = packing.to_steps(X, places, steps, lengths.shape[0])
    if is_for_onnx() and type(module) is torch.nn.LSTM and not module.proj_size:
        Y = _as_onnx_lstm(module, grid)
    else:
        Y = without_cpu_autocast(lambda X: module(X, None)[0], grid, torch.float32)
    return Y.flatten(0, 1).index_select(0, places)


def _as_onnx_lstm(module: torch.nn.LSTM, X: Tensor) -> Tensor:
    """(steps, seqs, nI) -> (steps, seqs, nO). torch's own translation fixes the number of steps."""
    width, directions = module.hidden_size, ["", "_reverse"][: 1 + module.bidirectional]
    options: Any = {
        "hidden_size": width,
        "direction": "bidirectional" if module.bidirectional else "forward",
    }

    def stacked(name: str) -> Tensor:
        """With ONNX's order of the gates."""
        gates = [getattr(module, name + each).detach().chunk(4) for each in directions]
        return torch.stack([torch.cat((i, o, f, c)) for i, f, c, o in gates])

    for layer in range(module.num_layers):
        inputs = [X, stacked(f"weight_ih_l{layer}"), stacked(f"weight_hh_l{layer}")]
        if module.bias:
            inputs.append(torch.cat([stacked(f"bias_{part}_l{layer}") for part in ("ih", "hh")], 1))
        shape = X.shape[0], len(directions), X.shape[1], width
        Y = torch.onnx.ops.symbolic("LSTM", inputs, options, dtype=X.dtype, shape=shape)
        X = Y.transpose(1, 2).flatten(2)
    return X


_CALL = Operation("module", _call, may_mix_sequences=True, gives_tuple=True)
# One that also runs backwards reads the padding, of which a longer neighbour makes more.
_CALL_RECURRENT = Operation("recurrent_module", _call_recurrent, may_mix_sequences=True)


def _trace_recurrent(g: Tracer, X: Batch, module: torch.nn.Module, handle: Value) -> Batch:
    data = g.floats(g.sequences(X, "padded").data)
    is_causal = isinstance(module, torch.nn.RNNBase) and not module.bidirectional
    g.require(not getattr(module, "batch_first", False), "its module reads across sequences")
    g.require(
        is_causal or data in g.padded_with_zeros,
        "it reads its input's padding, which the layer before it has written to",
    )
    samples = sampled(g, partial(_call_recurrent, module), X, device=_device_of(module))
    Y = _floats(g, samples.described(g, X, samples.results))
    return X.with_data(g.add(_CALL_RECURRENT, [handle, data, X.lengths], Y)[0])


def _floats(g: Tracer, Y: Value) -> Value:
    g.require(Y.dtype == FLOATS, "its module doesn't give rows of floats")
    return Y


def _device_of(module: torch.nn.Module) -> torch.device:
    return next((W.device for W in module.parameters()), CPU)
