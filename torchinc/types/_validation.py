"""Checking sample data against the annotations of a layer's forward function."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic

from .._arrays.bridge import Array
from .._plumbing.warning import warn_caller
from . import DTypes, Shape
from ._arrays import ANY_ARRAY_FITS

DATA_VALIDATION: ContextVar[bool] = ContextVar("DATA_VALIDATION", default=False)

_ITEMS_CHECKED = 5
_STRICT = pydantic.ConfigDict(arbitrary_types_allowed=True, strict=True)


class DataValidationError(ValueError):
    def __init__(self, name: str, X: Any, Y: Any, errors: Sequence[Mapping[str, Any]] = ()) -> None:
        lines = [f"Data validation error in '{name}'", f"X: {type(X)} Y: {type(Y)}"]
        for error in errors:
            lines.append(f"{' -> '.join(map(str, error.get('loc', ())))}   {error.get('msg')}")
        super().__init__("\n\n" + "\n".join(lines))


@contextmanager
def data_validation(validation: bool) -> Iterator[None]:
    """Within the block, whether `Model.initialize` validates the samples that reach each layer."""
    token = DATA_VALIDATION.set(validation)
    try:
        yield
    finally:
        DATA_VALIDATION.reset(token)


def validate_fwd_input_output(name: str, func: Callable[..., Any], X: Any, Y: Any) -> None:
    """Raise DataValidationError unless X and Y, where given, fit the forward function.

    A mismatch that thinc lets pass gives a warning instead.
    """
    parameters = list(inspect.signature(func).parameters)
    if len(parameters) != 3:
        problem = f"A forward function takes (model, X, is_train), but this one takes {parameters}"
        raise DataValidationError(name, X, Y, [{"msg": problem}])
    hints, checks = _type_hints(func), []
    if X is not None:
        sample = X[:_ITEMS_CHECKED] if isinstance(X, list) else X
        checks.append(("X", sample, hints.get(parameters[1], Any)))
    if Y is not None:
        checks.append(("Y", (Y, lambda dY: dY), hints.get("return", Any)))
    if errors := [error for check in checks for error in _mismatches(*check)]:
        error = DataValidationError(name, X, Y, errors)
        if _is_checked_by_thinc(func) and any(_thinc_refuses(*check) for check in checks):
            raise error
        warn_caller(str(error).strip())


def _is_checked_by_thinc(func: Any) -> bool:
    """thinc sees no annotations through a wrapper like `with_debug`, or on its compiled layers."""
    is_observed = hasattr(func, "__wrapped__") and not inspect.isfunction(func)
    compiled = "torchinc.layers.sparselinear", "torchinc.layers.premap_ids"
    return not is_observed and getattr(func, "__module__", None) not in compiled


def _thinc_refuses(label: str, value: Any, annotation: Any) -> bool:
    """Within a type variable, thinc takes any container for an array."""
    is_generic = isinstance(annotation, TypeVar) or bool(getattr(annotation, "__parameters__", ()))
    context = copy_context()
    context.run(ANY_ARRAY_FITS.set, is_generic)
    return bool(context.run(_mismatches, label, value, annotation))


def _type_hints(func: Any) -> dict[str, Any]:
    func = inspect.unwrap(func)
    if isinstance(func, functools.partial):
        return _type_hints(func.func)
    try:
        return typing.get_type_hints(func)
    except (NameError, TypeError):  # Names that only a type checker imports say nothing here.
        return {}


def _mismatches(label: str, value: Any, annotation: Any) -> list[dict[str, Any]]:
    # Inside a tuple, since pydantic refuses a config for a dataclass or a model on its own.
    adapter: Any = pydantic.TypeAdapter(tuple[annotation], config=_STRICT)
    try:
        adapter.validate_python((value,))
    except pydantic.ValidationError as error:
        return [{"loc": (label, *each["loc"][1:]), "msg": each["msg"]} for each in error.errors()]
    except pydantic.PydanticUserError:  # An annotation that holds an unresolved name.
        pass
    return []


@dataclass
class ArrayInfo:
    """An output's shape and dtype, kept to check the gradient that comes back for it."""

    shape: Shape
    dtype: DTypes

    @classmethod
    def from_array(cls, arr: Array) -> "ArrayInfo":
        return cls(arr.shape, arr.dtype)

    def check_consistency(self, arr: Array) -> None:
        check_gradient_shape(self.shape, arr)
        if self.dtype != arr.dtype:
            raise ValueError(f"Type mismatch in backprop. Y: {self.dtype}, dY: {arr.dtype}")


def check_gradient_shape(output_shape: Shape, dY: Array) -> None:
    if output_shape != dY.shape:
        raise ValueError(f"Shape mismatch in backprop. Y: {output_shape}, dY: {dY.shape}")
