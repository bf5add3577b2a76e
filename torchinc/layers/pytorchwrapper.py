"""torch modules as layers.

Two functions adapt a module's interface, and each returns its result with a callback for the
backward pass:

    convert_inputs(model, X, is_train) -> (ArgsKwargs for the module, their gradients -> dX)
    convert_outputs(model, (X, outputs), is_train) -> (Y, dY -> ArgsKwargs for autograd.backward)
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .._arrays.bridge import Array, is_array, is_torch_array
from .._padding import regrouped
from ..backends._conversion import xp2torch
from ..config import registry
from ..model import Model
from ..shims import PyTorchGradScaler, PyTorchShim
from ..shims.pytorch import UNDER_AUTOGRAD
from ..types import ArgsKwargs, Padded
from ..types._nested import convert_recursive, iterate_recursive
from . import _wrapping
from ._batches import with_data


@registry.layers("PyTorchWrapper.v1")
def PyTorchWrapper(
    pytorch_model: Any,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
) -> Model[Any, Any]:
    """Wrap a module. By default a list, tuple or dict input is spread over its arguments."""
    return PyTorchWrapper_v3(pytorch_model, convert_inputs, convert_outputs)


@registry.layers("PyTorchWrapper.v2")
def PyTorchWrapper_v2(
    pytorch_model: Any,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
    mixed_precision: bool = False,
    grad_scaler: PyTorchGradScaler | None = None,
    device: torch.device | None = None,
) -> Model[Any, Any]:
    """PyTorchWrapper, with PyTorchShim's options for precision and device."""
    return PyTorchWrapper_v3(**locals())


@registry.layers("PyTorchWrapper.v3")
def PyTorchWrapper_v3(
    pytorch_model: torch.nn.Module,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
    mixed_precision: bool = False,
    grad_scaler: PyTorchGradScaler | None = None,
    device: torch.device | None = None,
    serialize_model: Callable[[Any], bytes] | None = None,
    deserialize_model: Callable[[Any, bytes, torch.device], Any] | None = None,
) -> Model[Any, Any]:
    """PyTorchWrapper, with all of PyTorchShim's options."""
    options = mixed_precision, grad_scaler, device, serialize_model, deserialize_model
    shim = PyTorchShim(pytorch_model, None, None, *options)
    return wrap_shim("pytorch", shim, convert_inputs, convert_outputs)


@registry.layers("PyTorchRNNWrapper.v1")
def PyTorchRNNWrapper(
    pytorch_model: Any,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
) -> Model[Padded, Padded]:
    """Wrap a module that is called as `torch.nn.LSTM` is, on (steps, seqs, width)."""
    converters = convert_inputs or convert_rnn_inputs, convert_outputs or convert_rnn_outputs
    return PyTorchWrapper(pytorch_model, *converters)


def wrap_shim(
    name: str, shim: PyTorchShim, convert_inputs: Callable | None, convert_outputs: Callable | None
) -> Model:
    attrs = {
        "convert_inputs": convert_inputs or convert_pytorch_default_inputs,
        "convert_outputs": convert_outputs or convert_pytorch_default_outputs,
    }
    return Model(name, forward, dims=dict.fromkeys(("nI", "nO")), shims=[shim], attrs=attrs)


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    records = is_train or UNDER_AUTOGRAD.get()
    return regrouped(model, X, is_train, records) or _wrapping.forward(model, X, is_train, records)


def _to_tensors(model: Any, arrays: Any, track: bool = False) -> Any:
    device = model.shims[0].device

    def convert(array: Array) -> torch.Tensor:
        tensor = xp2torch(array, device=device)
        return tensor.requires_grad_(track and tensor.is_floating_point())

    return convert_recursive(is_array, convert, arrays)


def _to_arrays(model: Model, tensors: Any) -> Any:
    return convert_recursive(is_torch_array, model.ops.asarray, tensors)


def convert_pytorch_default_inputs(
    model: Model, X: Any, is_train: bool
) -> tuple[ArgsKwargs, Callable]:
    return _wrapping.as_arguments(_to_tensors(model, X, track=is_train), partial(_to_arrays, model))


def convert_pytorch_default_outputs(
    model: Model, X_Ytorch: Any, is_train: bool
) -> tuple[Any, Callable]:
    outputs = X_Ytorch[1]

    def backprop(dY: Any) -> ArgsKwargs:
        gradients = _to_tensors(model, dY)
        if is_torch_array(outputs):
            return ArgsKwargs(((outputs,),), {"grad_tensors": gradients})
        # autograd takes flat sequences, of only those outputs that depend on something trainable.
        flat = (iterate_recursive(is_array, each) for each in (outputs, gradients))
        pairs = [pair for pair in zip(*flat, strict=True) if pair[0].requires_grad]
        return ArgsKwargs(([y for y, _ in pairs],), {"grad_tensors": [d for _, d in pairs]})

    return _to_arrays(model, outputs), backprop


def convert_rnn_inputs(model: Model, Xp: Padded, is_train: bool) -> tuple[ArgsKwargs, Callable]:
    X = _to_tensors(model, Xp.data)
    if 0 in X.shape[:2]:  # torch's RNNs refuse these, so they get a step whose output is dropped.
        X = X.new_zeros(1, 1, model.maybe_get_dim("nI") or X.shape[-1])
    weights = next(model.shims[0]._model.parameters(), X)
    inputs = ArgsKwargs((X.to(weights.dtype).requires_grad_(), None), {})
    return inputs, lambda d: with_data(Xp, _to_arrays(model, _cut_like(Xp, d.args[0])))


def _cut_like(Xp: Padded, tensor: torch.Tensor) -> torch.Tensor:
    steps, seqs = Xp.data.shape[:2]
    return tensor if steps * seqs else tensor[:0].reshape(steps, seqs, tensor.shape[2])


def convert_rnn_outputs(
    model: Model, inputs_outputs: tuple, is_train: bool
) -> tuple[Padded, Callable]:
    Xp, (outputs, _final_state) = inputs_outputs
    outputs = _cut_like(Xp, outputs)

    def backprop(dYp: Padded) -> ArgsKwargs:
        gradient = _to_tensors(model, dYp.data) if outputs.numel() else outputs.detach()
        return ArgsKwargs((outputs,), {"grad_tensors": gradient})

    return with_data(Xp, _to_arrays(model, outputs)), backprop
