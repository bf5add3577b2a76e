"""Running neighbouring layers of a chain as one graph, which is kept between calls."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy
import torch
from torch import Tensor

from .._startup.threads.count import adapt_once
from ..backends import Ops
from ..backends._boundary import boundary
from ..kernels.memory import raising_memory_error
from ..kernels.modes import inference_mode
from ..model import Model
from ..model._observers import looked_through
from . import batches
from .guards import LOWERINGS, Backend, Guards, backend_of, find_lowering
from .ir import FLOATS, Batch, Declined, Graph, values_in
from .lower import Builder, Path, Refusal, layer_at
from .regions import with_regions
from .rewrite import optimized, unread_margins, with_gaps_left_in
from .run import Program

_MAX_KINDS_OF_CALL = 16
_MIN_LAYERS = 2  # A layer on its own gains nothing, and should keep its name in a profile.


class _Compiled(NamedTuple):
    layers: int  # How many of the chain's it stands for.
    input: Batch
    output: Batch
    program: Program  # Takes the Ops, the input's tensors, and then the parameters.
    is_random: bool


class _Plan(NamedTuple):
    """What lowering found, from one position in a chain and for one kind of call."""

    guards: Guards
    compiled: _Compiled | None
    refusal: tuple[Path, str] | None  # Of the layer that ended it.


# Beside the models, so that no copy, pickle or saved model has them.
_PLANS: WeakKeyDictionary[Model, dict[int, dict[Hashable, _Plan]]] = WeakKeyDictionary()


def leading_block(chain: Model, start: int, X: Any, is_train: bool) -> tuple[int, Callable]:
    """How many of the chain's layers from `start` run as one, and what to call, like a layer."""
    first = chain.layers[start]
    forward, observers = looked_through(getattr(first, "_func", None))
    found = LOWERINGS.get(id(forward))
    if found is None or found.why_export_only:
        return 1, first
    if not first.layers and len(chain.layers) - start < _MIN_LAYERS:
        return 1, first
    if os.environ.get("TORCHINC_FUSION") == "0":
        return 1, first
    if type(X) is list and first.layers and any(each.wants_stages() for each in observers):
        return 1, first
    block = _block(chain, start, X, bool(is_train))
    if block is None:
        return 1, first
    call: Callable = block
    for observer in observers:
        call = observer.around_block(call, block.layers)
    return len(block.layers), call


def refusals(chain: Model) -> dict[Model, str]:
    """The layers that its graphs leave out, and why. Some reasons show only once it has run."""
    found = {layer: find_lowering(layer, None) for layer in chain.layers}
    reasons = {layer: reason for layer, reason in found.items() if isinstance(reason, str)}
    for plans in list(_PLANS.get(chain, {}).values()):
        for path, reason in filter(None, [plan.refusal for plan in list(plans.values())]):
            with suppress(LookupError, ValueError):  # It has been taken out since.
                reasons[layer_at(chain, path)] = reason
    return reasons


def _block(chain: Model, start: int, X: Any, is_train: bool) -> "_Block | None":
    ops = chain.layers[start].ops
    kind = batches.kind_of(X)
    if kind is None or type(chain) is not Model or (backend := backend_of(ops)) is None:
        return None
    plans = (_PLANS.get(chain) or _PLANS.setdefault(chain, {})).setdefault(start, {})
    key = kind, is_train, backend
    plan = plans.get(key)
    bound = plan and plan.guards.bind(chain, ops, backend)
    if plan is None or bound is None:
        if len(plans) >= _MAX_KINDS_OF_CALL:
            plans.clear()
        plan = plans[key] = _plan(chain, start, kind, is_train, backend)
        bound = plan.guards.bind(chain, ops, backend)
    if plan.compiled is None or not bound:
        return None
    layers = chain.layers[start : start + plan.compiled.layers]
    return _Block(layers, ops, plan.compiled, plan.guards, *bound)


def _plan(chain: Model, start: int, kind: batches.Kind, is_train: bool, backend: Backend) -> _Plan:
    builder = Builder(chain, is_train, backend)
    X = Y = batches.placeholder(kind)
    longest, refusal = None, None
    try:
        for position in builder.children[start:]:
            Y = builder.child(position, Y)
            if Y is X and len(builder.layers_at_work) < _MIN_LAYERS:
                break  # It does nothing, and a block is known by its first layer.
            if len(builder.layers_at_work) >= _MIN_LAYERS and batches.is_output(Y):
                longest = position + 1 - start, len(builder.nodes), Y
    except Refusal as error:
        refusal = error.path, error.reason
    if longest is None:
        return _Plan(builder.guards.packed(), None, refusal)
    count, nodes, Y = longest
    Y = Y if is_train else with_gaps_left_in(builder.nodes, Y)
    inputs = builder.ops, *values_in(X), *builder.parameters
    graph = optimized(Graph(inputs, tuple(builder.nodes[:nodes]), tuple(values_in(Y))))
    is_random = any(node.operation.is_random for node in graph.nodes)
    program = Program(with_regions(graph, is_train, unread_margins(builder.nodes[:nodes])))
    return _Plan(builder.guards.packed(), _Compiled(count, X, Y, program, is_random), refusal)


@dataclass(slots=True)
class _Block:
    """A graph with the layers and weights of one call."""

    layers: list[Model]
    ops: Ops
    compiled: _Compiled
    guards: Guards
    guarded: list[Model]
    parameters: list[Tensor]

    def __call__(self, X: Any, is_train: bool) -> tuple[Any, Callable]:
        ops, compiled = self.ops, self.compiled
        adapt_once()
        try:
            with _mode(ops):
                inputs = [ops, *batches.unpack(ops, compiled.input, X, is_train), *self.parameters]
                if is_train:
                    outputs, backprop = self._record(X, inputs)
                else:
                    # Prediction keeps no activations, so its rarely used callback makes them again.
                    outputs, layers = compiled.program.predict(inputs), self.layers
                    backprop = lambda dY: _one_by_one(layers, X, False)[1](dY)  # noqa: E731
        except Declined:
            pass
        else:
            given = batches.given_lengths(compiled.input, X)
            return batches.pack(ops, compiled.output, iter(outputs), given), backprop
        return _one_by_one(self.layers, X, is_train)

    def _record(self, X: Any, inputs: list[Any]) -> tuple[list[Tensor], Callable]:
        ops, compiled = self.ops, self.compiled
        outputs, backprop_program = compiled.program.record(inputs)
        shapes, first_parameter = [Y.shape for Y in outputs], len(inputs) - len(self.parameters)

        @raising_memory_error
        def backprop(dY: Any) -> Any:
            try:
                d_outputs = batches.unpack_gradient(ops, compiled.output, dY, iter(shapes))
            except ValueError as misfit:
                return self._backprop_misfit(X, dY, misfit)
            with _mode(ops):
                gradients = backprop_program(*[d if d is None else d.float() for d in d_outputs])
            self._add_gradients(gradients[first_parameter:])
            d_inputs = gradients[1:first_parameter]
            if any(d is not None and d.dtype is torch.float64 for d in d_outputs):
                d_inputs = tuple(d if d is None else d.double() for d in d_inputs)
            return batches.pack_gradient(ops, compiled.input, X, iter(d_inputs))

        # The caller may write to its output, which the backward pass may need.
        pairs = zip(outputs, values_in(compiled.output))
        return [Y.clone() if value.dtype == FLOATS else Y for Y, value in pairs], backprop

    def _add_gradients(self, gradients: Sequence[Tensor | None]) -> None:
        for (index, name, shape, _), gradient in zip(self.guards.parameters, gradients):
            if gradient is not None:
                array = boundary(self.ops).array(gradient.reshape(shape or ()))
                self.guarded[index].inc_grad(name, array)

    def _backprop_misfit(self, X: Any, dY: Any, misfit: ValueError) -> Any:
        """Some layers broadcast a gradient of another shape, or take a list that is too short."""
        if not self.compiled.is_random:
            with suppress(ValueError):
                return _one_by_one(self.layers, X, True)[1](dY)
        raise misfit


def _mode(ops: Ops) -> AbstractContextManager[Any]:
    # Inference tensors refuse later edits, but numpy arrays on their memory don't.
    return inference_mode() if ops.xp is numpy else nullcontext()


def _one_by_one(layers: Sequence[Model], X: Any, is_train: bool) -> tuple[Any, Callable]:
    callbacks = []
    for layer in layers:
        X, callback = layer(X, is_train=is_train)
        callbacks.append(callback)
    return X, lambda dY: play_back(callbacks, dY)


def play_back(callbacks: Sequence[Callable], gradient: Any) -> Any:
    for callback in reversed(callbacks):
        gradient = callback(gradient)
    return gradient
