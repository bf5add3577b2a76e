"""One call of a graph, and its callback.

The callback belongs to the call. It uses the input and the weights that the call had, whatever has
become of the caller's list, Docs or model since. Only an edit within a weight array shows through:
for a prediction's callback, one that no optimizer made.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor

from .._startup.threads.count import before_computing
from ..backends import Ops
from ..backends._borrowing import Borrowed
from ..backends._boundary import boundary
from ..kernels.cores import on_enough_cores, on_one_core
from ..kernels.memory import raising_memory_error
from ..kernels.modes import inference_mode
from ..kernels.precision import narrows_cpu_products
from ..kernels.tuning import ROWS_PER_CHUNK
from ..model import Model
from ..types._nested import shallow_copy
from . import batches
from .guards import Guards
from .ir import FLOATS, OBJECTS, Batch, Declined, values_in
from .run import Program

_ROUNDING = 1e-3  # Far more than a graph's output differs from its layers', as a share of it.


class Compiled(NamedTuple):
    """A graph that is ready to run.

    reading: takes the Ops and the input's tensors, and gives what is read from Docs.
    program: takes all of those, then the numbers, and then the parameters.
    short: a version of `program` that predicts on one core, for up to `short_rows` rows.
    recording: gives a version of `program` that has a backward pass.
    """

    layers: int  # How many of the chain's it stands for.
    input: Batch
    output: Batch
    reading: Program
    program: Program
    short: Program | None
    short_rows: int
    recording: Callable[[], Program]
    products_per_row: int  # About the cost of the largest operation.
    is_random: bool


@dataclass(slots=True)
class Block:
    """A graph with the layers and weights of one call. It is called once."""

    layers: list[Model]
    ops: Ops
    compiled: Compiled
    guards: Guards
    guarded: list[Model]
    numbers: list[Any]
    parameters: list[Tensor]

    def __call__(self, X: Any, is_train: bool) -> tuple[Any, Callable]:
        ops, compiled = self.ops, self.compiled
        before_computing()
        given = shallow_copy(X)
        outputs: Sequence[Tensor]
        try:
            with _mode(ops):
                inputs = [ops, *batches.unpack(ops, compiled.input, given)]
                inputs += [*compiled.reading.predict(*inputs), *self.numbers]
                if is_train:
                    outputs, backprop = self._record(given, inputs, is_train)
                else:
                    outputs = _predict(compiled, _rows(inputs), *inputs, *self.parameters)
                    weights, self.parameters = Borrowed(self.parameters), []
                    backprop = partial(self._backprop_prediction, given, inputs, weights)
        except Declined:
            pass
        else:
            lengths = batches.given_lengths(compiled.input, given)
            return batches.pack(ops, compiled.output, iter(outputs), lengths), backprop
        return _one_by_one(self.layers, X, is_train)

    @raising_memory_error
    def _backprop_prediction(self, X: Any, inputs: list[Any], weights: Borrowed, dY: Any) -> Any:
        """Prediction keeps no activations, so its rarely used callback makes them again."""
        with _mode(self.ops):
            _, backprop = replace(self, parameters=weights.tensors)._record(X, inputs, False)
        return backprop(dY)

    def _record(self, X: Any, inputs: list[Any], is_train: bool) -> tuple[list[Tensor], Callable]:
        ops, compiled = self.ops, self.compiled
        random_state = numpy.random.get_state() if compiled.is_random else None
        run = partial(on_enough_cores, _rows(inputs) * compiled.products_per_row)
        outputs, backprop_program = run(compiled.recording().record, *inputs, *self.parameters)
        first_parameter = len(inputs)

        @raising_memory_error
        def backprop(dY: Any) -> Any:
            try:
                d_outputs = self._like_outputs(dY, outputs)
            except ValueError:
                # Some layers broadcast a gradient of another shape, or take too short a list.
                with suppress(ValueError):
                    Y, callback = self._replay(X, inputs, is_train, random_state)
                    if all(map(_is_close, self._like_outputs(Y, outputs), outputs)):
                        return callback(dY)
                raise
            with _mode(ops):
                gradients = run(
                    backprop_program, *[d if d is None else d.float() for d in d_outputs]
                )
            self._add_gradients(gradients[first_parameter:])
            d_inputs = gradients[1:first_parameter]
            if any(d is not None and d.dtype is torch.float64 for d in d_outputs):
                d_inputs = tuple(d if d is None else d.double() for d in d_inputs)
            return batches.pack_gradient(ops, compiled.input, X, iter(d_inputs))

        # The caller may write to its output, which the backward pass may need.
        pairs = zip(outputs, values_in(compiled.output))
        return [Y.clone() if value.dtype == FLOATS else Y for Y, value in pairs], backprop

    def _like_outputs(self, batch: Any, outputs: Sequence[Tensor]) -> list[Tensor | None]:
        shapes = (Y.shape for Y in outputs)
        return batches.unpack_gradient(self.ops, self.compiled.output, batch, shapes)

    def _add_gradients(self, gradients: Sequence[Tensor | None]) -> None:
        for (index, name, shape, _), gradient in zip(self.guards.parameters, gradients):
            if gradient is not None:
                array = boundary(self.ops).array(gradient.reshape(shape))
                self.guarded[index].inc_grad(name, array)

    def _replay(
        self, X: Any, inputs: list[Any], is_train: bool, random_state: Any
    ) -> tuple[Any, Callable]:
        """Run the layers one by one, on the call's input and weights and with its dropout masks."""
        ops, batch = self.ops, self.compiled.input
        if all(value.dtype != OBJECTS for value in values_in(batch)):
            X = batches.pack_gradient(ops, batch, X, iter(inputs[1:]))  # It has the input's form.
        with ExitStack() as undo:
            for (index, name, shape, _), W in zip(self.guards.parameters, self.parameters):
                layer, then = self.guarded[index], W.reshape(shape)
                if not torch.equal(boundary(ops).tensor(layer.get_param(name)), then):
                    undo.callback(layer.set_param, name, layer.get_param(name))
                    layer.set_param(name, boundary(ops).array(then))
            if random_state is not None:
                undo.callback(numpy.random.set_state, numpy.random.get_state())
                numpy.random.set_state(random_state)
            return _one_by_one(self.layers, X, is_train)


def _predict(compiled: Compiled, rows: int, *inputs: Any) -> Sequence[Tensor]:
    if compiled.short and rows <= compiled.short_rows and not narrows_cpu_products():
        return on_one_core(compiled.short.predict, *inputs)
    products = min(rows, ROWS_PER_CHUNK) * compiled.products_per_row
    return on_enough_cores(products, compiled.program.predict, *inputs)


def _is_close(replayed: Tensor | None, output: Tensor) -> bool:
    """A replay differs if the tree or the Docs have been edited. Lengths are not compared."""
    return replayed is None or not (replayed - output).abs().max() > _ROUNDING * output.abs().max()


def _rows(inputs: list[Any]) -> int:
    rows = 0
    for each in inputs:
        if isinstance(each, Tensor):
            rows = max(rows, each.shape[0])
    return rows


def _mode(ops: Ops) -> AbstractContextManager[Any]:
    # Inference tensors refuse later edits, but numpy arrays on their memory don't.
    return inference_mode() if ops.xp is numpy else nullcontext()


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
