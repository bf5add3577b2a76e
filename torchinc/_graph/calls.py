"""One call of a graph, and its callback.

The callback belongs to the call. It uses the input and the weights that the call had, whatever has
become of the caller's list, Docs or model since. Only an edit within a weight array shows through:
for a prediction's callback, one that no optimizer made.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor

from .._startup.threads.count import before_computing
from ..backends import Ops
from ..backends._borrowing import lend_to
from ..backends._boundary import boundary
from ..kernels.cores import on_enough_cores, on_one_core
from ..kernels.memory import raising_memory_error
from ..kernels.precision import narrows_cpu_products
from ..kernels.tuning import ROWS_PER_CHUNK
from ..model import Model
from . import batches
from .guards import Bound, ParameterGuard
from .ir import FLOATS, OBJECTS, Batch, Declined, values_in
from .run import Program

_ROUNDING = 1e-3  # Far more than a graph's output differs from its layers', as a share of it.


@dataclass(slots=True)
class Compiled:
    """A graph that is ready to run.

    layers: the chain's that it stands for, by their places among the guarded ones.
    mode: the one for torch to compute in.
    read: takes the Ops and the batch. See `reading`.
    program: takes what was read, then the numbers, and then the parameters.
    short: a version of `program` that predicts on one core, for up to `short_rows` rows.
    recording: gives a version of `program` that has a backward pass.
    """

    layers: tuple[int, ...]
    input: Batch
    output: Batch
    parameters: list[ParameterGuard]
    mode: Callable[[], AbstractContextManager[Any]]
    read: Callable[[Ops, Any], tuple]
    program: Program
    short: Program | None
    short_rows: int
    recording: Callable[[], Program]
    products_per_row: int  # About the cost of the largest operation.
    is_random: bool


class Block:
    """A graph with the layers and weights of one call. It is run once."""

    __slots__ = (
        "__weakref__",
        "compiled",
        "given",
        "guarded",
        "inputs",
        "numbers",
        "ops",
        "parameters",
        "rows",
    )

    given: Any  # The batch, in containers of our own.
    rows: int
    inputs: list[Any]  # The program's, but for the parameters.

    def __init__(self, ops: Ops, compiled: Compiled, bound: Bound) -> None:
        self.ops, self.compiled = ops, compiled
        self.guarded, self.numbers, self.parameters = bound

    @property
    def layers(self) -> list[Model]:
        return [self.guarded[place] for place in self.compiled.layers]

    def run(self, X: Any, is_train: bool) -> tuple[Any, Callable]:
        compiled = self.compiled
        if not is_train:
            lend_to(self)
        try:
            outputs, backprop = self.compute(X, is_train)
        except Declined:
            pass
        else:
            Y = batches.pack(self.ops, compiled.output, iter(outputs), compiled.input, self.given)
            return Y, backprop
        return _one_by_one(self.layers, X, is_train)

    def compute(self, X: Any, is_train: bool) -> tuple[Sequence[Any], Callable]:
        """The output's values as the program gives them, and the callback. May raise `Declined`."""
        compiled = self.compiled
        with compiled.mode():
            self.given, self.rows, *read = compiled.read(self.ops, X)
            self.inputs = read + self.numbers
            if is_train:
                return self._record(is_train)
            inputs = self.inputs + self.parameters
            if self.rows <= compiled.short_rows and compiled.short and not narrows_cpu_products():
                return on_one_core(compiled.short.predict, *inputs), self._backprop_prediction
            before_computing()
            products = min(self.rows, ROWS_PER_CHUNK) * compiled.products_per_row
            outputs = on_enough_cores(products, compiled.program.predict, *inputs)
            return outputs, self._backprop_prediction

    @raising_memory_error
    def _backprop_prediction(self, dY: Any) -> Any:
        """Prediction keeps no activations, so its rarely used callback makes them again."""
        with self.compiled.mode():
            _, backprop = self._record(False)
        return backprop(dY)

    def _record(self, is_train: bool) -> tuple[Sequence[Any], Callable]:
        ops, compiled, inputs = self.ops, self.compiled, self.inputs
        before_computing()
        random_state = numpy.random.get_state() if compiled.is_random else None
        run = partial(on_enough_cores, self.rows * compiled.products_per_row)
        outputs, backprop_program = run(compiled.recording().record, *inputs, *self.parameters)
        first_parameter = len(inputs)

        @raising_memory_error
        def backprop(dY: Any) -> Any:
            try:
                d_outputs = self._like_outputs(dY, outputs)
            except ValueError:
                # Some layers broadcast a gradient of another shape, or take too short a list.
                with suppress(ValueError):
                    Y, callback = self._replay(is_train, random_state)
                    if all(map(_is_close, self._like_outputs(Y, outputs), outputs)):
                        return callback(dY)
                raise
            with compiled.mode():
                gradients = run(
                    backprop_program, *[d if d is None else d.float() for d in d_outputs]
                )
            self._add_gradients(gradients[first_parameter:])
            d_inputs = gradients[1:first_parameter]
            if any(d is not None and d.dtype is torch.float64 for d in d_outputs):
                d_inputs = tuple(d if d is None else d.double() for d in d_inputs)
            return batches.pack_gradient(ops, compiled.input, self.given, iter(d_inputs))

        # The caller may write to its output, which the backward pass may need.
        pairs = zip(outputs, values_in(compiled.output))
        return [Y.clone() if value.dtype == FLOATS else Y for Y, value in pairs], backprop

    def _like_outputs(self, batch: Any, outputs: Sequence[Tensor]) -> list[Tensor | None]:
        return batches.unpack_gradient(self.ops, self.compiled.output, batch, iter(outputs))

    def _add_gradients(self, gradients: Sequence[Tensor | None]) -> None:
        for (index, name, shape, _), gradient in zip(self.compiled.parameters, gradients):
            if gradient is not None:
                array = boundary(self.ops).array(gradient.reshape(shape))
                self.guarded[index].inc_grad(name, array)

    def _replay(self, is_train: bool, random_state: Any) -> tuple[Any, Callable]:
        """Run the layers one by one, on the call's input and weights and with its dropout masks."""
        ops, batch, X = self.ops, self.compiled.input, self.given
        if all(value.dtype != OBJECTS for value in values_in(batch)):
            X = batches.pack_gradient(ops, batch, X, iter(self.inputs[1:]))  # It has X's form.
        with ExitStack() as undo:
            for (index, name, shape, _), W in zip(self.compiled.parameters, self.parameters):
                layer, then = self.guarded[index], W.reshape(shape)
                if not torch.equal(boundary(ops).tensor(layer.get_param(name)), then):
                    undo.callback(layer.set_param, name, layer.get_param(name))
                    layer.set_param(name, boundary(ops).array(then))
            if random_state is not None:
                undo.callback(numpy.random.set_state, numpy.random.get_state())
                numpy.random.set_state(random_state)
            return _one_by_one(self.layers, X, is_train)


def _is_close(replayed: Tensor | None, output: Tensor) -> bool:
    """A replay differs if the tree or the Docs have been edited. Lengths are not compared."""
    return replayed is None or not (replayed - output).abs().max() > _ROUNDING * output.abs().max()


def _one_by_one(layers: Sequence[Model], X: Any, is_train: bool) -> tuple[Any, Callable]:
    callbacks = []
    for layer in layers:
        X, callback = layer(X, is_train=is_train)
        callbacks.append(callback)
    return X, partial(play_back, callbacks)


def play_back(callbacks: Sequence[Callable], gradient: Any) -> Any:
    for callback in reversed(callbacks):
        gradient = callback(gradient)
    return gradient
