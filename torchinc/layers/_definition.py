"""A layer's one definition, and the forward function that is made from it.

A definition takes a builder and the input, and gives the output. `Eager` computes each step at
once, through the layer's `Ops`. `Tracer` has the same methods, and adds each step to a graph.

Each step takes the result of the step before it as its first input. So the backward pass is those
steps' callbacks in reverse, and a definition that branches does so within one step.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._arrays.bridge import Array
from .._graph import ABSENT, Operation, Tracer, traced_as
from ..model import Model
from ..types import Ragged
from ..types._nested import shallow_copy
from ._batches import add_batches, sum_gradients


class _Parameter:
    __slots__ = "array", "name", "shape"

    name: str
    array: Array
    shape: tuple[int, ...] | None  # As the layer holds it, if the array's is another.


class Eager:
    """One call of a layer on its own."""

    __slots__ = "_model", "_tape", "is_train", "ops"

    def __init__(self, model: Model, is_train: bool) -> None:
        self._model, self.ops, self.is_train = model, model.ops, is_train
        # Each step's callback. An operation's comes with how many inputs it had, and the others.
        self._tape: list[tuple[Callable, int | None, Sequence[Any] | None]] = []

    def attr(self, name: str, default: Any = ABSENT) -> Any:
        attrs = self._model.attrs
        return attrs[name] if default is ABSENT else attrs.get(name, default)

    def number(self, name: str) -> Any:
        """An attribute that is a real number."""
        return self._model.attrs[name]

    def count(self, name: str, least: int | None = 0) -> Any:
        """An attribute that is a whole number."""
        return self._model.attrs[name]

    def rate(self, name: str) -> Any:
        """An attribute that may change at each step, to pass as an input. It is false for zero."""
        return self._model.attrs.get(name)

    def dim(self, name: str) -> int:
        return self._model.get_dim(name)

    def param(self, name: str, axes: int) -> Any:
        """A parameter, to pass as an input. If it has more axes, the first ones are merged."""
        found, array = _Parameter(), self._model.get_param(name)
        found.name, found.array, found.shape = name, array, None
        if array.ndim != axes:
            found.shape = shape = array.shape
            found.array = array.reshape(-1, *shape[len(shape) - axes + 1 :])
        return found

    def apply(self, operation: Operation, X: Any, *others: Any, **options: Any) -> Any:
        """Gradients go to X and to any parameters among the others."""
        return self._run(operation, [X], None, others, options)

    def combine(self, operation: Operation, Xs: Any, *others: Any, **options: Any) -> Any:
        """`apply`, for an operation that takes each item of a tuple as an input."""
        return self._run(operation, [*Xs], len(Xs), others, options)

    def _run(
        self, operation: Operation, inputs: list, items: int | None, others: tuple, options: dict
    ) -> Any:
        for each in others:
            inputs.append(each.array if type(each) is _Parameter else each)
        record: Any = operation.on_arrays or operation.record
        try:
            Y, callback = record(self.ops, *inputs, **options)
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            raise ValueError(f"In layer '{self._model.name}': {error}") from error
        self._tape.append((callback, items, others))
        return Y

    def constant(self, operation: Operation, *inputs: Any, **options: Any) -> Any:
        """A value beside the steps, such as a mask, through which no gradient passes."""
        compute: Any = operation.fast or operation.forward
        return compute(*(x.array if type(x) is _Parameter else x for x in inputs), **options)

    def is_ragged(self, X: Any) -> bool:
        return isinstance(X, Ragged)

    def unpack(self, X: Any) -> tuple[Any, Any]:
        """A Ragged's rows, which are the step's result, and its lengths."""
        lengths = X.lengths
        return self._step(X.data, lambda dX: Ragged(dX, lengths)), lengths

    def pack(self, rows: Array, lengths: Array) -> Any:
        return self._step(Ragged(rows, lengths), lambda dY: dY.data)

    @property
    def children(self) -> range:
        return range(len(self._model.layers))

    def child(self, position: int | str, X: Any) -> Any:
        """Call the child at a position, or the layer that a named reference points to."""
        return self._step(*self._layer(position)(X, is_train=self.is_train))

    def each_child(self, X: Any) -> tuple:
        """Each child's output for X."""
        ops, given, is_train = self.ops, shallow_copy(X), self.is_train
        Ys, callbacks = zip(*[layer(X, is_train=is_train) for layer in self._model.layers])
        return self._step(
            Ys, lambda dYs: sum_gradients(ops, given, [bp(d) for bp, d in zip(callbacks, dYs)])
        )

    def with_child(self, position: int | str | None, X: Any) -> tuple:
        """X, and a child's output for it. With no child, X twice."""
        ops = self.ops
        if position is None:
            return self._step((X, X), lambda dYs: add_batches(ops, *dYs))
        Y, backprop = self._layer(position)(X, self.is_train)
        return self._step((X, Y), lambda dYs: add_batches(ops, dYs[0], backprop(dYs[1])))

    def child_on_items(self, position: int, Xs: Any, indices: Iterable[int] | None = None) -> tuple:
        """The tuple, with a child's output in place of these items, or of all."""
        layer, items, callbacks = self._layer(position), list(Xs), {}
        for index in range(len(items)) if indices is None else indices:
            items[index], callbacks[index] = layer(items[index], self.is_train)

        def backprop(dYs: Any) -> tuple:
            gradients = list(dYs)
            for index, callback in callbacks.items():
                gradients[index] = callback(gradients[index])
            return tuple(gradients)

        return self._step(tuple(items), backprop)

    def _layer(self, position: int | str) -> Model:
        model = self._model
        return model.get_ref(position) if isinstance(position, str) else model.layers[position]

    def _step(self, Y: Any, callback: Callable) -> Any:
        self._tape.append((callback, None, None))
        return Y

    def backprop(self, dY: Any) -> Any:
        for callback, items, others in reversed(self._tape):
            if others is None:
                dY = callback(dY)
                continue
            gradients = callback(dY)
            dY = gradients[0] if items is None else tuple(gradients[:items])
            for each, gradient in zip(others, gradients[items or 1 :]):
                if type(each) is _Parameter:
                    fitted = gradient if each.shape is None else gradient.reshape(each.shape)
                    self._model.inc_grad(each.name, fitted)
        return dY


Builder: TypeAlias = Eager | Tracer


def definition(define: Callable[[Builder, Any], Any]) -> Callable[..., tuple[Any, Callable]]:
    """Turn `define(g, X) -> Y` into a forward function of the same name, which chains can fuse."""

    def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
        g = Eager(model, is_train)
        return define(g, X), g.backprop

    # Pickles find it by its name, and data validation reads its annotations.
    for name in "__module__", "__name__", "__qualname__", "__doc__":
        setattr(forward, name, getattr(define, name))
    _, (X, input_type), (_, output_type) = inspect.get_annotations(define).items()
    result = tuple[output_type, Callable]  # type: ignore[valid-type]
    forward.__annotations__ = {"model": Model, X: input_type, "is_train": bool, "return": result}
    forward.__code__ = forward.__code__.replace(co_varnames=("model", X, "is_train", "g"))
    traced_as(forward)(define)
    return forward
