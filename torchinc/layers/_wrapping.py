"""What the wrappers of other frameworks' models share."""

from collections.abc import Callable
from typing import Any

from ..model import Model
from ..types import ArgsKwargs


def forward(model: Model, X: Any, is_train: bool, records: bool) -> tuple[Any, Callable]:
    """Convert, call the shim and convert back. `records` says if there may be a backward pass."""
    inputs, backprop_inputs = model.attrs["convert_inputs"](model, X, records)
    outputs, backprop_module = model.shims[0](inputs, is_train)
    Y, backprop_outputs = model.attrs["convert_outputs"](model, (X, outputs), records)
    return Y, lambda dY: backprop_inputs(backprop_module(backprop_outputs(dY)))


def as_arguments(given: Any, to_arrays: Callable[[Any], Any]) -> tuple[ArgsKwargs, Callable]:
    """Spread a list, tuple or dict over a call. The callback gives gradients the input's form."""
    if isinstance(given, ArgsKwargs):
        return given, to_arrays
    if isinstance(given, dict):
        return ArgsKwargs((), given), lambda gradients: to_arrays(gradients.kwargs)
    if isinstance(given, list | tuple):
        return ArgsKwargs(tuple(given), {}), lambda gradients: to_arrays(gradients.args)
    return ArgsKwargs((given,), {}), lambda gradients: to_arrays(gradients.args[0])
