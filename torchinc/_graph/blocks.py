"""Running neighbouring layers of a chain as one graph, which is kept between calls."""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from operator import methodcaller
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._arrays.host import CPU
from ..backends._boundary import boundary
from ..model import Model
from ..model._observers import Observer, looked_through
from . import batches
from .calls import Block, Compiled
from .definitions import Backend, backend_of, definition_of, find_definition
from .guards import Guards
from .ir import OBJECTS, Batch, Graph, values_in
from .passes import optimized, unread_margins, with_gaps_left_in
from .run import Program
from .schedule import for_sentences, scheduled
from .short import most_rows
from .trace import Path, Refusal, Tracer, layer_at

_MAX_KINDS_OF_CALL = 16
_MIN_LAYERS = 2  # A layer on its own gains nothing, and should keep its name in a profile.

_wants_stages = methodcaller("wants_stages")


class _Plan(NamedTuple):
    """What tracing found, from one position in a chain and for one kind of call."""

    guards: Guards
    compiled: Compiled | None
    refusal: tuple[Path, str] | None  # Of the layer that ended it.


# Beside the models, so that no copy, pickle or saved model has them.
_PLANS: WeakKeyDictionary[Model, dict[int, dict[Hashable, _Plan]]] = WeakKeyDictionary()


def leading_block(chain: Model, start: int, X: Any, is_train: bool) -> tuple[int, Callable]:
    """How many of the chain's layers from `start` run as one, and what to call, like a layer."""
    first = chain.layers[start]
    forward = getattr(first, "_func", None)
    forward, observers = looked_through(forward) if isinstance(forward, Observer) else (forward, [])
    found = definition_of(forward)
    if found is None or found.why_export_only:
        return 1, first
    if not first.layers and len(chain.layers) - start < _MIN_LAYERS:
        return 1, first
    if os.environ.get("TORCHINC_FUSION") == "0":
        return 1, first
    if observers and type(X) is list and first.layers and any(map(_wants_stages, observers)):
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
    return [plan for kept in list(_PLANS.get(chain, {}).values()) for plan in list(kept.values())]


def _block(chain: Model, start: int, X: Any, is_train: bool) -> Block | None:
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
    return Block(layers, ops, plan.compiled, plan.guards, *bound)


def _plan(chain: Model, start: int, kind: batches.Kind, is_train: bool, backend: Backend) -> _Plan:
    tracer = Tracer(chain, is_train, backend)
    X = Y = batches.placeholder(kind)
    longest, refusal = None, None
    try:
        for position in tracer.children[start:]:
            Y = tracer.child(position, Y)
            if Y is X and len(tracer.layers_with_nodes) < _MIN_LAYERS:
                # Don't start a block at a no-op: profiles name a block after its first layer.
                break
            if len(tracer.layers_with_nodes) >= _MIN_LAYERS and batches.is_output(Y):
                longest = position + 1 - start, len(tracer.nodes), Y
    except Refusal as error:
        refusal = error.path, error.reason
    if longest is None:
        return _Plan(tracer.guards.packed(), None, refusal)
    count, nodes, Y = longest
    return _Plan(tracer.guards.packed(), _compile(tracer, count, nodes, X, Y), refusal)


def _compile(tracer: Tracer, layers: int, node_count: int, X: Batch, Y: Batch) -> Compiled:
    """The tracer's first nodes, which stand for this many layers and take X to Y."""
    nodes, given = tracer.nodes[:node_count], (tracer.ops, *values_in(X))
    # Docs are read first, so that a callback can keep what was read in place of the Docs.
    docs = {value for value in values_in(X) if value.dtype == OBJECTS}
    readers = tuple(node for node in nodes if not docs.isdisjoint(node.inputs))
    others = tuple(node for node in nodes if docs.isdisjoint(node.inputs))
    read = tuple(value for node in readers for value in node.outputs)
    inputs, margins = (*given, *read, *tracer.numbers, *tracer.parameters), unread_margins(nodes)

    def graph_for(output: Batch) -> Graph:
        return optimized(Graph(inputs, others, tuple(values_in(output))))

    recording = cache(lambda: Program(scheduled(graph_for(Y), has_backward=True)))
    output = Y if tracer.is_train else with_gaps_left_in(nodes, Y)
    graph = graph_for(output)
    has_short = not tracer.is_train and boundary(tracer.layers[1].ops).device == CPU
    widest = max((max(v.shape, default=1) for node in nodes for v in node.outputs), default=1)
    return Compiled(
        layers=layers,
        input=X,
        output=output,
        reading=Program(Graph(given, readers, read)),
        program=recording() if tracer.is_train else Program(scheduled(graph, has_backward=False)),
        short=Program(for_sentences(graph, margins)) if has_short else None,
        short_rows=most_rows(graph),
        recording=recording,
        products_per_row=widest**2,
        is_random=any(node.operation.is_random for node in nodes),
    )
