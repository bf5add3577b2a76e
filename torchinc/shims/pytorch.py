"""A shim for torch modules."""

import io
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

import srsly
import torch

from .._arrays.bridge import copy_array, is_torch_array
from .._arrays.lookup import find_device
from .._plumbing.undoing import Swap, swapped
from .._plumbing.warning import warn_caller
from .._storage.decoding import check_archive, pack, refusing, unpack
from ..backends import use_pytorch_for_gpu_memory
from ..backends._boundary import boundary
from ..backends._conversion import torch2xp, xp2torch
from ..backends._devices import get_torch_default_device, gpu_ops
from ..kernels.modes import ordinary_mode, with_autograd
from ..optimizers import _update_parameters
from ..types import ArgsKwargs
from ..types._nested import convert_recursive, iterate_recursive
from ._cores import on_cores_for
from ._dense import call_module
from .pytorch_grad_scaler import PyTorchGradScaler
from .shim import MismatchedWeights, Shim, check_device_type

# Set by `nn.as_module`, for which a callback has to be the true derivative, and to work in
# prediction and repeatedly.
UNDER_AUTOGRAD = ContextVar("UNDER_AUTOGRAD", default=False)


def default_serialize_torch_model(model: Any) -> bytes:
    """The module's state dict, as `torch.save` writes it."""
    state = model.state_dict()
    # From the host, so that the bytes are the same whatever the device.
    state.update({name: value.cpu() for name, value in state.items() if is_torch_array(value)})
    if others := {name: value for name, value in state.items() if type(value) is not torch.Tensor}:
        try:
            _read_state(_written_state(others))
        except ValueError:  # No refusal, as the program that loads it may allow more classes.
            warn_caller(
                f"The module's state in {list(others)} will load only where its classes have been "
                "given to `torch.serialization.add_safe_globals`."
            )
    return _written_state(state)


def default_deserialize_torch_model(model: Any, state_bytes: bytes, device: torch.device) -> Any:
    """Load a state dict into the module. If it doesn't fit, the module is left as it was."""
    state = _read_state(state_bytes)
    unfit = refusing("The saved weights don't fit the module", MismatchedWeights)
    with unfit, ExitStack() as undo:
        # load_state_dict copies what fits before it complains of the rest.
        backup = convert_recursive(is_torch_array, _host_copy, model.state_dict())
        undo.callback(model.load_state_dict, backup)
        model.load_state_dict(state)
        undo.pop_all()
    return model.to(device)


def _written_state(state: Any) -> bytes:
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()


def _read_state(data: bytes) -> Any:
    with refusing("Cannot read the PyTorch module's saved weights"):
        check_archive(data)
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _host_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if torch.nn.parameter.is_lazy(tensor) else tensor.to("cpu", copy=True)


def _without_gradients() -> AbstractContextManager[None]:
    return swapped([Swap(torch._C._set_grad_enabled, False, torch.is_grad_enabled())])


class PyTorchShim(Shim):
    """Runs a torch module on ArgsKwargs of tensors, and trains it with torchinc's optimizers.

    mixed_precision: run under CUDA autocast, with `grad_scaler` or a default one.
    device: where the module goes. The default is the current backend's device.
    serialize_model: (module) -> bytes, in place of saving the state dict.
    deserialize_model: (module, bytes, device) -> module, its inverse.
    """

    def __init__(
        self,
        model: Any,
        config: Any = None,
        optimizer: Any = None,
        mixed_precision: bool = False,
        grad_scaler: PyTorchGradScaler | None = None,
        device: torch.device | None = None,
        serialize_model: Callable[[Any], bytes] | None = None,
        deserialize_model: Callable[[Any, bytes, torch.device], Any] | None = None,
    ) -> None:
        super().__init__(model, config, optimizer)
        self._mixed_precision = mixed_precision
        self._grad_scaler = grad_scaler or PyTorchGradScaler(mixed_precision)
        self._serialize_model = serialize_model or default_serialize_torch_model
        self._deserialize_model = deserialize_model or default_deserialize_torch_model
        self._move(get_torch_default_device() if device is None else find_device(device))
        use_pytorch_for_gpu_memory()

    def _move(self, device: torch.device) -> None:
        self._grad_scaler.to_(device)
        if self._model is not None:
            with ordinary_mode():
                self._model.to(device)

    @property
    def device(self) -> torch.device:
        for parameter in self._model.parameters():
            return parameter.device
        return self._grad_scaler._scale.device  # A module with no weights is where it was sent.

    def to_device(self, device_type: str, device_id: int) -> None:
        check_device_type(device_type)
        self._move(gpu_ops(device_id).device if device_type == "gpu" else torch.device("cpu"))

    def _to_ops(self, ops: Any) -> None:
        if boundary(ops).device.type in (
            "cpu",
            "cuda",
        ):  # Through the method that subclasses override.
            super()._to_ops(ops)
        else:
            self._move(boundary(ops).device)

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast("cuda") if self._mixed_precision else nullcontext()

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        if is_train:
            return self.begin_update(inputs)
        if not UNDER_AUTOGRAD.get():
            return self.predict(inputs), _no_backprop
        with self._evaluating():
            return self._recorded(inputs)

    def predict(self, inputs: ArgsKwargs) -> Any:
        """The module's output in evaluation mode. Its mode is put back afterwards."""
        with self._evaluating(), _without_gradients(), self._autocast():
            return self._call_module(inputs, is_train=False)

    def _call_module(self, inputs: ArgsKwargs, is_train: bool) -> Any:
        forward = partial(call_module, self._model, inputs, self.device)
        return on_cores_for(self._model, inputs, forward, is_train=is_train)

    def _evaluating(self) -> AbstractContextManager[None]:
        modes = [(module, module.training) for module in self._model.modules()]
        return swapped([Swap(self._set_modes, None, modes)])

    def _set_modes(self, modes: list[tuple[Any, bool]] | None) -> None:
        """None stands for evaluation mode throughout."""
        if modes is None:
            self._model.eval()
        # Parents come first, and set their children too. Modules may override `train`.
        for module, training in modes or ():
            if module.training != training:
                module.train(training)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        """The module's output in training mode, and a callback that takes the arguments of
        `torch.autograd.backward` and gives the inputs' gradients."""
        self._model.train()
        return self._recorded(inputs)

    def _recorded(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        with ordinary_mode(), self._autocast():
            outputs = self._call_module(inputs, is_train=True)

        def backprop(grads: ArgsKwargs) -> ArgsKwargs:
            if UNDER_AUTOGRAD.get():  # The caller's graph decides when this one is freed.
                grads = ArgsKwargs(grads.args, {**grads.kwargs, "retain_graph": True})
                for tensor in iterate_recursive(is_torch_array, inputs):
                    tensor.grad = None
            backward = partial(self._backward, grads, inputs)
            # The gradients count too, as they may be for several calls' outputs.
            with_autograd(on_cores_for, self._model, (inputs, grads), backward, is_train=True)
            return convert_recursive(is_torch_array, lambda tensor: tensor.grad, inputs)

        return outputs, backprop

    def _backward(self, grads: ArgsKwargs, inputs: ArgsKwargs) -> None:
        if self._grad_scaler._enabled:
            self._scaled_backward(grads, inputs)
        else:
            torch.autograd.backward(*grads.args, **grads.kwargs)

    def _scaled_backward(self, grads: ArgsKwargs, inputs: ArgsKwargs) -> None:
        # The layers around us are in full precision, so the scale is applied on the way in and
        # removed on the way out. Gradients from earlier passes are unscaled already: they are
        # scaled up first, or they would be divided twice.
        scaler, given = self._grad_scaler, list(iterate_recursive(is_torch_array, inputs))

        def gradients(*tensors: torch.Tensor) -> list[torch.Tensor]:
            return [tensor.grad for tensor in tensors if tensor.grad is not None]

        scaled = scaler.scale(grads.kwargs["grad_tensors"])
        scaler.scale(gradients(*self._model.parameters(), *given), inplace=True)
        torch.autograd.backward(*grads.args, **{**grads.kwargs, "grad_tensors": scaled})
        if scaler.unscale(gradients(*self._model.parameters(), *given)):
            for gradient in gradients(*given):
                gradient.zero_()

    def finish_update(self, optimizer: Any) -> None:
        """Update each parameter that has a gradient, unless any gradient overflowed."""
        named = [(name, p, p.grad) for name, p in self._model.named_parameters()]
        trained = [(name, p, gradient) for name, p, gradient in named if gradient is not None]
        if not self._grad_scaler.found_inf:
            parameters = [
                ((self.id, name), torch2xp(parameter), torch2xp(gradient.to_dense()))
                for name, parameter, gradient in trained
            ]
            for (_, parameter, _), new in zip(trained, _update_parameters(optimizer, parameters)):
                # Through `.data`, since autograd would refuse pending backward passes otherwise.
                copy_array(parameter.data, new[0])
        for _, _, gradient in trained:
            gradient.zero_()
        self._grad_scaler.update()

    def _swaps(self, params: Mapping[Any, Any]) -> list[Swap]:
        swaps = []
        for name, parameter in self._model.named_parameters() if self._model is not None else ():
            value = params.get((self.id, name), params.get(f"pytorch_{self.id}_{name}"))
            if value is not None:
                with ordinary_mode():
                    replacement = xp2torch(value, device=parameter.device).view_as(parameter)
                    replacement = replacement.to(parameter.dtype)
                swaps.append(Swap(partial(setattr, parameter, "data"), replacement, parameter.data))
        return swaps

    def to_bytes(self) -> bytes:
        return self._dump("state", self._serialize_model(self._model))

    def _dump(self, field: str, module: bytes) -> bytes:
        pack({"config": self.cfg}, f"the config of a {type(self).__name__}")
        return srsly.msgpack_dumps({"config": self.cfg, field: module})

    def from_bytes(self, bytes_data: bytes) -> "PyTorchShim":
        return self._load(bytes_data, "state", self._deserialize_model)

    def _load(self, data: bytes, field: str, deserialize: Callable[..., Any]) -> "PyTorchShim":
        message = unpack(data, f"Cannot deserialize {type(self).__name__}")
        if not isinstance(message, dict) or not {"config", field} <= message.keys():
            raise ValueError(f"These are not the bytes of a {type(self).__name__}.")
        device = get_torch_default_device() if self._model is None else self.device
        with ordinary_mode():
            self._model = deserialize(self._model, message[field], device)
        self.cfg = message["config"]
        self._grad_scaler.to_(device)
        return self


def _no_backprop(grads: Any) -> None:
    """Prediction records nothing, so there are no gradients to give."""
