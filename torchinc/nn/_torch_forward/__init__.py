"""A function on tensors as a layer's forward function."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any, SupportsIndex, overload

from ..._graph import Definition
from ...model import Model
from . import eager, tracing
from .function import Function


class TorchForward(Definition):
    """What `torch_forward` gives. `function` is the function that it was given."""

    def __init__(self, function: Callable, rowwise: bool) -> None:
        self.function, self._callable = function, Function(function, rowwise)
        super().__init__(self, partial(tracing.trace, self._callable))
        # Not `functools.wraps`: callers who look at the signature have to see a forward function's.
        for name in "__module__", "__name__", "__qualname__", "__doc__":
            with suppress(AttributeError):
                setattr(self, name, getattr(function, name))

    def __call__(self, model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
        return eager.forward(self._callable, model, X, is_train)

    def __repr__(self) -> str:
        return f"<torch_forward {self._callable.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Callable, tuple]:
        function: Any = self.function
        rebuild = partial(torch_forward, rowwise=self._callable.is_rowwise)
        with suppress(AttributeError, ImportError, ValueError):
            name = function.__qualname__.removesuffix(".function")
            path = f"{function.__module__}:{name}"
            named = resolve_name(path)
            if named.function is function:  # As a decorator, this took over its name.
                if named._callable.is_rowwise != self._callable.is_rowwise:
                    return rebuild, (named,)
                if function.__module__ != "__main__" or int(protocol) < 4:
                    return resolve_name, (path,)
                # So that pickle finds it by name, and cloudpickle can still send its code instead.
                function.__qualname__ = f"{name}.function"
        return rebuild, (function,)


@overload
def torch_forward(function: Callable, *, rowwise: bool = False) -> TorchForward: ...
@overload
def torch_forward(*, rowwise: bool = False) -> Callable[[Callable], TorchForward]: ...
def torch_forward(function: Callable | None = None, *, rowwise: bool = False) -> Any:
    """Turn a function on tensors into a forward function for `Model`. Autograd gives its backprop.

    The function's first argument is the input, the others are the layer's parameters by name, and
    keyword-only ones are its attributes, or `is_train`. Sequences arrive as `rows, lengths`. Give
    that pair back for sequences, or a tensor alone for an array.

    rowwise: a promise that each output row depends only on the same input row. The function then
        gets and gives just the rows of sequences, and may be run on any of them at a time.

    >>> import numpy
    >>> @torch_forward
    ... def forward(X, W, *, gain):
    ...     return gain * (X @ W.T)
    >>> model = Model("scaled", forward, params={"W": numpy.ones((1, 2), "f")}, attrs={"gain": 3})
    >>> Y, backprop = model.begin_update(numpy.ones((1, 2), "f"))
    >>> Y.tolist(), backprop(Y).tolist()
    ([[6.0]], [[18.0, 18.0]])
    """
    if function is None:
        return partial(torch_forward, rowwise=rowwise)
    if isinstance(function, TorchForward):
        function = function.function
    if not callable(function):
        raise TypeError(f"torch_forward takes a function, got {type(function).__name__}.")
    return TorchForward(function, bool(rowwise))
