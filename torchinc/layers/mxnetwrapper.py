"""MXNet's Gluon blocks as layers. The converters work as PyTorchWrapper's do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._arrays.bridge import is_array
from ..backends._foreign import is_mxnet_array, mxnet2xp, xp2mxnet
from ..config import registry
from ..model import Model
from ..shims import MXNetShim
from ..types import ArgsKwargs
from ..types._nested import convert_recursive, iterate_recursive
from . import _wrapping


@registry.layers("MXNetWrapper.v1")
def MXNetWrapper(
    mxnet_model: Any,
    convert_inputs: Callable | None = None,
    convert_outputs: Callable | None = None,
    model_class: type[Model] = Model,
    model_name: str = "mxnet",
) -> Model[Any, Any]:
    """Wrap a block. By default a list, tuple or dict input is spread over its arguments."""
    attrs = {
        "convert_inputs": convert_inputs or convert_mxnet_default_inputs,
        "convert_outputs": convert_outputs or convert_mxnet_default_outputs,
    }
    return model_class(model_name, forward, shims=[MXNetShim(mxnet_model)], attrs=attrs)


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    return _wrapping.forward(model, X, is_train, records=is_train)


def _to_arrays(model: Model, arrays: Any) -> Any:
    return convert_recursive(is_mxnet_array, partial(mxnet2xp, ops=model.ops), arrays)


def convert_mxnet_default_inputs(
    model: Model, X: Any, is_train: bool
) -> tuple[ArgsKwargs, Callable]:
    given = convert_recursive(is_array, partial(xp2mxnet, requires_grad=is_train), X)
    return _wrapping.as_arguments(given, partial(_to_arrays, model))


def convert_mxnet_default_outputs(
    model: Model, X_Ymxnet: Any, is_train: bool
) -> tuple[Any, Callable]:
    outputs = X_Ymxnet[1]

    def backprop(dY: Any) -> ArgsKwargs:
        heads = list(iterate_recursive(is_mxnet_array, outputs))
        gradients = list(map(xp2mxnet, iterate_recursive(is_array, dY)))
        return ArgsKwargs((heads,), {"head_grads": gradients})

    return _to_arrays(model, outputs), backprop
