"""Keras models as layers."""

import inspect
import json
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from .. import compat
from .._arrays.bridge import is_array
from ..backends._foreign import is_tensorflow_array, tensorflow2xp, xp2tensorflow
from ..model import InT, Model, OutT
from ..shims import TensorFlowShim, keras_model_fns, maybe_handshake_model
from ..types import ArgsKwargs, ArrayXd
from ..types._nested import convert_recursive
from ._wrapping import as_arguments

InFunc = TypeVar("InFunc", bound=type)
XType = TypeVar("XType", bound=ArrayXd)
YType = TypeVar("YType", bound=ArrayXd)


def keras_subclass(
    name: str,
    X: XType,
    Y: YType,
    input_shape: tuple[int, ...],
    compile_args: dict[str, Any] | None = None,
) -> Callable[[InFunc], InFunc]:
    """Decorate a subclass of `keras.Model`, so that it can be built from a sample, and saved."""
    facts: dict[str, Any] = {"catalogue_name": name, "eg_x": X, "eg_y": Y, "eg_shape": input_shape}
    facts["eg_compile"] = {"optimizer": "adam", "loss": "mse", **(compile_args or {})}

    def decorate(cls: Any) -> Any:
        construct = cls.__init__

        @wraps(construct)
        def remember_arguments(self: Any, *args: Any, **kwargs: Any) -> None:
            try:
                json.dumps([args, kwargs])
            except (TypeError, ValueError) as error:
                problem = f"The arguments of a '{name}' have to be serializable as JSON: {error}"
                raise ValueError(problem) from error
            construct(self, *args, **kwargs)
            self.eg_args = ArgsKwargs(args, kwargs)

        cls.__init__ = remember_arguments
        cls.__init__.__signature__ = inspect.signature(construct)  # Keras ignores `__wrapped__`.
        for attribute, value in facts.items():
            setattr(cls, attribute, value)
        keras_model_fns.register(name, func=cls)
        return cls

    return decorate


def TensorFlowWrapper(
    tensorflow_model: Any,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
    optimizer: Any = None,
    model_class: type[Model] = Model,
    model_name: str = "tensorflow",
) -> Model[Any, Any]:
    """Wrap a Keras model. The converters are like PyTorchWrapper's, but for two things:
    `convert_outputs` gets the outputs alone, and its callback gives just their gradients."""
    compat.enable_tensorflow()
    if not isinstance(tensorflow_model, compat.tensorflow.keras.Model):
        raise ValueError(f"Expected a keras.Model to wrap, got {type(tensorflow_model)}.")
    shim = TensorFlowShim(maybe_handshake_model(tensorflow_model), optimizer=optimizer)
    attrs = {
        "convert_inputs": convert_inputs or _convert_inputs,
        "convert_outputs": convert_outputs or _convert_outputs,
    }
    return model_class(model_name, forward, shims=[shim], attrs=attrs)


def forward(model: Model[InT, OutT], X: InT, is_train: bool) -> tuple[OutT, Callable]:
    inputs, backprop_inputs = model.attrs["convert_inputs"](model, X, is_train)
    result: Any = model.shims[0](inputs, is_train)
    outputs, backprop_keras = result if is_train else (result, _refuse_backprop)
    Y, backprop_outputs = model.attrs["convert_outputs"](model, outputs, is_train)
    return Y, lambda dY: backprop_inputs(backprop_keras(backprop_outputs(dY)))


def _refuse_backprop(d_outputs: Any) -> None:
    raise ValueError("A Keras model records nothing in prediction. Call it with is_train=True.")


_to_tensors = partial(convert_recursive, is_array, xp2tensorflow)


def _to_arrays(model: Model, tensors: Any) -> Any:
    return convert_recursive(is_tensorflow_array, partial(tensorflow2xp, ops=model.ops), tensors)


def _convert_inputs(model: Model, X: Any, is_train: bool) -> tuple[ArgsKwargs, Callable]:
    return as_arguments(_to_tensors(X), partial(_to_arrays, model))


def _convert_outputs(model: Model, outputs: Any, is_train: bool) -> tuple[Any, Callable]:
    return _to_arrays(model, outputs), _to_tensors
