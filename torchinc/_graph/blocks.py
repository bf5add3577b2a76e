"""Running neighbouring layers of a chain as one graph, which is kept between calls."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import finalize

import numpy
from torch import Tensor

from .._arrays.host import CPU
from .._plumbing.switches import is_fusion_off
from ..backends import Ops
from ..backends._boundary import boundary
from ..kernels.modes import inference_mode
from ..model import Model
from ..model._observers import Observer, looked_through
from .batches import Kind, is_output, kind_of, placeholder
from .calls import Block, Compiled
from .definitions import Backend, backend_guard, backend_of, definition_of, find_definition
from .guards import Bound
from .ir import OBJECTS, Batch, Declined, Graph, Value, values_in
from .passes import optimized, taking_listed_lengths, unread_margins, with_gaps_left_in
from .reading import reading
from .run import Program
from .schedule import for_sentences, scheduled
from .short import most_rows
from .trace import Path, Refusal, Tracer, layer_at

_MAX_KINDS_OF_CALL = 16
_MIN_LAYERS = 2  # A layer on its own gains nothing, and should keep its name in a profile.


@dataclass(slots=True)
class _Plan:
    """What tracing found, from one position in a chain and for one kind of call."""

    suits: Callable[[Ops], bool]
    bind: Callable[[Model, Ops], Bound | None]
    compiled: Compiled | None
    refusal: tuple[Path, str] | None  # Of the layer that ended it.


# By each chain's `id()`, and so beside the models: no copy, pickle or saved model has them.
_PLANS: dict[int, dict[int, dict[Hashable, _Plan]]] = {}
_NO_PLANS: dict[int, dict[Hashable, _Plan]] = {}


def leading_block(chain: Model, start: int, X: Any, is_train: bool) -> tuple[int, Callable]:
    """How many of the chain's layers from `start` run as one, and what to call, like a layer."""
    if type(chain) is not Model or is_fusion_off():
        return 1, chain.layers[start]
    first, plans = chain._layers[start], _PLANS.get(id(chain), _NO_PLANS).get(start)
    if not (plans or _may_lead(chain, start)) or (kind := kind_of(X)) is None:
        return 1, first
    is_observed = isinstance(getattr(first, "_func", None), Observer)
    if is_observed and type(X) is list and _wants_stages(first):
        return 1, first
    ops: Any = getattr(first, "ops", None)
    plan = plans.get((kind, is_train)) if plans else None
    if not (plan and plan.suits(ops) and (bound := plan.bind(chain, ops))):
        plan = _keep_new_plan(chain, start, ops, kind, bool(is_train))
        bound = plan.bind(chain, ops) if plan else None
    if not (plan and bound and (compiled := plan.compiled)):
        return 1, first
    block = Block(ops, compiled, bound)
    return len(compiled.layers), _observed(block, first) if is_observed else block.run


def predicted_rows(chain: Model, X: Any, ops: Ops) -> Tensor | None:
    """The chain's prediction, to read from, if it is one unwatched graph on the device of `ops`."""
    count, call = leading_block(chain, 0, X, False)
    block = getattr(call, "__self__", None)
    if count < len(chain._layers) or type(block) is not Block:
        return None
    if type(block.compiled.output) is not Value or boundary(block.ops) is not boundary(ops):
        return None
    try:
        (rows,), _ = block.compute(X, False)
    except Declined:
        return None
    return rows


def _may_lead(chain: Model, start: int) -> bool:
    """Whether the layer at `start` is worth tracing."""
    first = chain.layers[start]
    found = definition_of(looked_through(getattr(first, "_func", None))[0])
    if found is None or found.why_export_only:
        return False
    return bool(first.layers) or len(chain.layers) - start >= _MIN_LAYERS


def _wants_stages(first: Model) -> bool:
    _, observers = looked_through(first._func)
    return bool(first.layers) and any(observer.wants_stages() for observer in observers)


def _observed(block: Block, first: Model) -> Callable:
    call: Callable = block.run
    for observer in looked_through(first._func)[1]:
        call = observer.around_block(call, block.layers)
    return call


def refusals(chain: Model) -> dict[Model, str]:
    """The layers that its graphs leave out, and why. Some reasons show only once it has run."""
    found = {layer: find_definition(layer, None) for layer in chain.layers}
    reasons = {layer: reason for layer, reason in found.items() if isinstance(reason, str)}
    for path, reason in filter(None, [plan.refusal for plan in _kept_plans(chain)]):
        with suppress(LookupError, ValueError):  # It has been taken out since.
            reasons[layer_at(chain, path)] = reason
    return reasons


def kept_graphs(chain: Model) -> list[Graph]:
    """The graphs for its calls so far, with any version for sentences after each. Each prints."""
    kept = [plan.compiled for plan in _kept_plans(chain) if plan.compiled]
    return [program.graph for each in kept for program in (each.program, each.short) if program]


def _kept_plans(chain: Model) -> list[_Plan]:
    # Copies, as other threads may be adding to these.
    return [
        plan
        for kept in list(_PLANS.get(id(chain), _NO_PLANS).values())
        for plan in list(kept.values())
    ]


def _keep_new_plan(chain: Model, start: int, ops: Any, kind: Kind, is_train: bool) -> _Plan | None:
    if (backend := backend_of(ops)) is None:
        return None
    if id(chain) not in _PLANS:
        finalize(chain, _PLANS.pop, id(chain), None)
    plans = _PLANS.setdefault(id(chain), {}).setdefault(start, {})
    if len(plans) >= _MAX_KINDS_OF_CALL:
        plans.clear()
    plan = plans[kind, is_train] = _plan(chain, start, ops, backend, kind, is_train)
    return plan


def _plan(
    chain: Model, start: int, ops: Ops, backend: Backend, kind: Kind, is_train: bool
) -> _Plan:
    tracer = Tracer(chain, is_train, backend)
    X = Y = placeholder(kind)
    longest, refusal, places = None, None, list[int]()
    try:
        for position in tracer.children[start:]:
            places.append(len(tracer.layers))
            Y = tracer.child(position, Y)
            if Y is X and len(tracer.layers_with_nodes) < _MIN_LAYERS:
                # Don't start a block at a no-op: profiles name a block after its first layer.
                break
            if len(tracer.layers_with_nodes) >= _MIN_LAYERS and is_output(Y):
                longest = tuple(places), len(tracer.nodes), Y
    except Refusal as error:
        refusal = error.path, error.reason
    called = [method for node in tracer.nodes for method in node.operation.methods]
    compiled = longest and _compile(tracer, ops, X, *longest)
    suits = backend_guard(ops, backend, called)
    return _Plan(suits, tracer.guards.binder(backend), compiled, refusal)


def _compile(
    tracer: Tracer, ops: Ops, X: Batch, layers: tuple[int, ...], node_count: int, Y: Batch
) -> Compiled:
    """The tracer's first nodes, which stand for these of its layers and take X to Y."""
    nodes = tracer.nodes[:node_count]
    # Docs are read first, so that a callback can keep what was read in place of the Docs.
    docs = {value for value in values_in(X) if value.dtype == OBJECTS}
    readers = tuple(node for node in nodes if not docs.isdisjoint(node.inputs))
    others = tuple(node for node in nodes if docs.isdisjoint(node.inputs))
    read = tracer.ops, *values_in(X), *(value for node in readers for value in node.outputs)
    inputs, margins = (*read, *tracer.numbers, *tracer.parameters), unread_margins(nodes)

    def graph_for(output: Batch) -> Graph:
        return taking_listed_lengths(optimized(Graph(inputs, others, tuple(values_in(output)))))

    recording = cache(lambda: Program(scheduled(graph_for(Y), has_backward=True)))
    output = Y if tracer.is_train else with_gaps_left_in(nodes, Y)
    graph = graph_for(output)
    has_short = not tracer.is_train and boundary(ops).device == CPU
    widest = max((max(v.shape, default=1) for node in nodes for v in node.outputs), default=1)
    return Compiled(
        layers=layers,
        input=X,
        output=output,
        parameters=tracer.guards.parameters,
        # Inference tensors refuse later edits, but numpy arrays on their memory don't.
        mode=inference_mode if ops.xp is numpy else nullcontext,
        read=Program(reading(X, readers, read)).predict,
        program=recording() if tracer.is_train else Program(scheduled(graph, has_backward=False)),
        short=Program(for_sentences(graph, margins)) if has_short else None,
        short_rows=most_rows(graph),
        recording=recording,
        products_per_row=widest**2,
        is_random=any(node.operation.is_random for node in nodes),
    )
