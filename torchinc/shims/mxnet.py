"""A shim for MXNet's Gluon blocks."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import compat
from .._arrays.bridge import Array
from .._storage.decoding import pack, refusing, unpack
from ..backends._foreign import is_mxnet_array, xp2mxnet
from ..types import ArgsKwargs
from ..types._nested import convert_recursive
from ._flat import FlatShim
from .shim import check_device_type


def _mx() -> Any:
    compat.enable_mxnet()
    return compat.mxnet


class MXNetShim(FlatShim):
    """Runs a block on ArgsKwargs of NDArrays, and trains it with torchinc's optimizers."""

    _key_name = "mxnet-shim"

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        return self.begin_update(inputs) if is_train else (self.predict(inputs), lambda grads: None)

    def predict(self, inputs: ArgsKwargs) -> Any:
        with _mx().autograd.pause(train_mode=False):
            return self._model(*inputs.args, **inputs.kwargs)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        """The output, and a callback that takes the arguments of `mxnet.autograd.backward` and
        gives the inputs' gradients."""
        for parameter in self._trainable():
            parameter.grad_req = "add"  # By default, each pass would overwrite the one before.
        with _mx().autograd.record(train_mode=True):
            outputs = self._model(*inputs.args, **inputs.kwargs)

        def backprop(grads: ArgsKwargs) -> ArgsKwargs:
            _mx().autograd.backward(*grads.args, **grads.kwargs)
            return convert_recursive(is_mxnet_array, lambda array: array.grad, inputs)

        return outputs, backprop

    def _trainable(self) -> list[Any]:
        return [each for each in self._model.collect_params().values() if each.grad_req != "null"]

    def finish_update(self, optimizer: Any) -> None:
        self._update(optimizer, [parameter.grad().asnumpy() for parameter in self._trainable()])
        self._model.collect_params().zero_grad()

    def _get_weights(self) -> list[Array]:
        return [parameter.data().asnumpy() for parameter in self._trainable()]

    def _set_weights(self, weights: Sequence[Array]) -> None:
        for parameter, values in zip(self._trainable(), weights, strict=True):
            parameter.set_data(xp2mxnet(values))

    def copy(self, ctx: Any = None) -> Any:
        """An independent shim, with its block in the given context or the current one."""
        twin = copy.deepcopy(self)
        # This also marks the copied arrays for autograd again.
        twin._model.collect_params().reset_ctx(ctx or _mx().current_context())
        return twin

    def to_device(self, device_type: str, device_id: int) -> None:
        check_device_type(device_type)
        self._model.collect_params().reset_ctx(_mx().Context(device_type, max(device_id, 0)))

    def to_bytes(self) -> bytes:
        return pack({"config": self.cfg, "state": self._saved_parameters()}, "an MXNetShim")

    def _saved_parameters(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self._model.save_parameters(str(path := Path(folder, "parameters")))
            return path.read_bytes()

    def _load_parameters(self, data: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "parameters")).write_bytes(data)
            self._model.load_parameters(str(path), ctx=_mx().current_context())

    def from_bytes(self, bytes_data: bytes) -> "MXNetShim":
        """If the weights don't fit, the block is left as it was."""
        message = unpack(bytes_data, "Cannot deserialize MXNetShim")
        held = [each for each in self._model.collect_params().values() if each._data is not None]
        with refusing("Cannot load the saved MXNet parameters"), ExitStack() as undo:
            for parameter in held:
                undo.callback(parameter.set_data, parameter.data().copy())
            config = message["config"]
            self._load_parameters(message["state"])
            undo.pop_all()
        self.cfg = config
        return self
