"""A shim for Keras models on TensorFlow."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import catalogue

from .. import compat
from .._arrays.bridge import Array, to_numpy
from .._startup import hook
from .._storage.decoding import refusing
from ..backends._foreign import is_tensorflow_array
from ..types import ArgsKwargs
from ..types._nested import convert_recursive, iterate_recursive
from ._flat import FlatShim
from .shim import check_device_type

# A constructor for each class that `keras_subclass` has named.
keras_model_fns = catalogue.Registry(
    ("thinc" if hook.is_active() else "torchinc", "keras"), entry_points=True
)


def _tf() -> Any:
    compat.enable_tensorflow()
    return compat.tensorflow


def maybe_handshake_model(keras_model: Any) -> Any:
    """Make sure that the model can be saved. One from `keras_subclass` is built on its sample."""
    if hasattr(keras_model, "catalogue_name"):
        keras_model.compile(**keras_model.eg_compile)
        keras_model(to_numpy(keras_model.eg_x))
    elif type(keras_model).get_config is _tf().keras.Model.get_config:
        raise ValueError(
            f"Keras can't save a {type(keras_model).__name__}, which subclasses its Model. "
            "Decorate the class with `keras_subclass`, or give it a `get_config` method."
        )
    return keras_model


class TensorFlowShim(FlatShim):
    """Runs a Keras model on ArgsKwargs of tensors, and trains it with torchinc's optimizers."""

    _key_name = "tensorflow-shim"

    def __init__(self, model: Any, config: Any = None, optimizer: Any = None) -> None:
        super().__init__(model, config, optimizer)
        self.gradients: list[Any] | None = None

    def __str__(self) -> str:
        lines: list[str] = []
        self._model.summary(print_fn=lambda text, **options: lines.append(text))
        return "\n".join(lines)

    def __call__(self, X: ArgsKwargs, is_train: bool) -> Any:
        """As in thinc, prediction gives the output alone, with no callback."""
        return self.begin_update(X) if is_train else self.predict(X)

    def predict(self, X: ArgsKwargs) -> Any:
        return self._model(*X.args, **{"training": False, **X.kwargs})

    def begin_update(self, X: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        """The output, and a callback from its gradient to the inputs' gradients."""

        def is_differentiable(value: Any) -> bool:
            return is_tensorflow_array(value) and value.dtype.is_floating

        tf, inputs = _tf(), list(iterate_recursive(is_differentiable, X))
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(inputs)
            outputs = self._model(*X.args, **{"training": True, **X.kwargs})

        def backprop(d_outputs: Any) -> ArgsKwargs:
            sources = inputs, self._model.trainable_variables
            d_inputs, d_weights = tape.gradient(outputs, sources, d_outputs, "zero")
            dense = list(map(tf.convert_to_tensor, d_weights))  # An embedding's come as slices.
            self.gradients = list(map(tf.add, self.gradients, dense)) if self.gradients else dense
            found = {id(x): tf.convert_to_tensor(d) for x, d in zip(inputs, d_inputs)}
            return convert_recursive(is_tensorflow_array, lambda x: found.get(id(x)), X)

        return outputs, backprop

    def finish_update(self, optimizer: Any) -> None:
        if self.gradients is not None:
            self._update(optimizer, [gradient.numpy() for gradient in self.gradients])
        self.gradients = None

    def _get_weights(self) -> list[Array]:
        return [variable.numpy() for variable in self._model.trainable_variables]

    def _set_weights(self, weights: Sequence[Array]) -> None:
        for variable, values in zip(self._model.trainable_variables, weights, strict=True):
            variable.assign(values)

    def _cloned_model(self) -> Any:
        if hasattr(self._model, "catalogue_name"):
            arguments = self._model.eg_args
            twin = maybe_handshake_model(type(self._model)(*arguments.args, **arguments.kwargs))
        else:
            twin = _tf().keras.models.clone_model(self._model)
            if self._model.built and not twin.built:
                twin.build_from_config(self._model.get_build_config())
        twin.set_weights(self._model.get_weights())
        return twin

    def copy(self) -> Any:
        return copy.deepcopy(self, {id(self._model): self._cloned_model()})

    def to_device(self, device_type: str, device_id: int) -> None:
        check_device_type(device_type)
        name = f"GPU:{device_id}" if device_type == "gpu" else "CPU:0"
        if any(name not in _tf().convert_to_tensor(each).device for each in self._model.weights):
            with _tf().device(name):
                self._model = self._cloned_model()

    def to_bytes(self) -> Any:
        """The model in HDF5, or for one from `keras_subclass` its name and a list of weights."""
        if hasattr(self._model, "catalogue_name"):
            return self._model.catalogue_name, self._model.get_weights()
        with tempfile.TemporaryDirectory() as folder:
            self._model.save(path := Path(folder, "model.h5"))
            return path.read_bytes()

    def from_bytes(self, data: Any) -> "TensorFlowShim":
        """A model that is built takes just the weights, and is left as it was if they don't fit."""
        is_built = self._model is not None and self._model.built
        with refusing("Cannot load the saved Keras model"), ExitStack() as undo:
            if is_built:
                undo.callback(self._model.set_weights, self._model.get_weights())
            if isinstance(data, bytes):
                self._model = self._from_hdf5(data, is_built)
            else:
                name, weights = data
                model = self._model or maybe_handshake_model(keras_model_fns.get(name)())
                model.set_weights(weights)
                self._model = model
            undo.pop_all()
        return self

    def _from_hdf5(self, data: bytes, is_built: bool) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.h5")).write_bytes(data)
            if not is_built:
                return _tf().keras.models.load_model(path, compile=False, safe_mode=True)
            self._model.load_weights(path)
            return self._model
