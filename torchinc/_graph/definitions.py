"""Which forward functions can be traced into a graph, and on which `Ops`."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import torch

from ..backends import Ops, ParamServer
from ..backends._base import is_equivalent
from ..backends._boundary import boundary
from ..backends.ops import LAYER_METHODS, PACKING_METHODS
from ..model import Model
from ..model._observers import Observer, callback_of, forward_of, past_idle_observers

_NOT_PLAIN = "it is not a plain torchinc Model"
_Trace = TypeVar("_Trace", bound=Callable[..., Any])
STOCK_CALL = Model.__call__
_STOCK_MODEL = STOCK_CALL, Model.get_param, ParamServer.get_param
_OPS_METHODS = attrgetter(*LAYER_METHODS)
_STOCK_OPS = _OPS_METHODS(Ops)
_NAMES, _NONE = frozenset(LAYER_METHODS), frozenset[str]()


class Definition:
    """What a forward function computes, as `trace(tracer, X) -> Y`.

    why_export_only: if there is a reason, the layer always runs on its own until it is exported.
    kind: the class of such layers. Any other subclass of `Model` may do anything.
    """

    def __init__(
        self, forward: Callable, trace: Callable, why_export_only: str = "", kind: type = Model
    ) -> None:
        self.forward, self.trace = forward, trace
        self.why_export_only, self.kind = why_export_only, kind


_BY_ID: dict[int, Definition] = {}  # A user's function may not be hashable.


def traced_as(forward: Callable, **options: Any) -> Callable[[_Trace], _Trace]:
    """Register `trace(tracer, X) -> Y` as what a layer with this forward function computes."""

    def register(trace: _Trace) -> _Trace:
        _BY_ID[id(forward)] = Definition(forward, trace, **options)
        return trace

    return register


def definition_of(forward: Any) -> Definition | None:
    """A forward function may also be its own definition, and then needs no registering."""
    return forward if isinstance(forward, Definition) else _BY_ID.get(id(forward))


class Backend(NamedTuple):
    """What a graph depends on in an `Ops` object.

    replaced: the methods that layers compute with, and that a subclass or a patch has changed.
    """

    kind: type
    device: torch.device
    replaced: frozenset[str]


def backend_of(ops: Any) -> Backend | None:
    """None for another library's Ops, or while a method of `Model` that graphs skip is patched."""
    is_stock = (Model.__call__, Model.get_param, ParamServer.get_param) == _STOCK_MODEL
    if not (is_stock and isinstance(ops, Ops)):
        return None
    methods, replaced = _OPS_METHODS(type(ops)), _NONE
    if methods != _STOCK_OPS or not _NAMES.isdisjoint(vars(ops)):
        replaced = frozenset(
            name
            for name, method, stock in zip(LAYER_METHODS, methods, _STOCK_OPS)
            if name in vars(ops) or not (method is stock or is_equivalent(ops, name))
        )
    return Backend(type(ops), boundary(ops).device, replaced)


def backend_guard(ops: Ops, backend: Backend, called: Iterable[str]) -> Callable[[Any], bool]:
    """Whether some `Ops` still suit a graph that was traced on these, and bypasses `called`.

    Other operations' methods don't matter to it, and looking one up is slow with cold caches.
    """
    kind, crossing = type(ops), boundary(ops)
    methods = attrgetter(*PACKING_METHODS.union(called))
    traced = methods(kind)

    def holds(ops: Any) -> bool:
        return (
            type(ops) is kind
            and boundary(ops) is crossing
            and methods(kind) == traced
            and _NAMES.isdisjoint(ops.__dict__)
            and (Model.__call__, Model.get_param, ParamServer.get_param) == _STOCK_MODEL
        )

    # Asked again, in case another thread has replaced a method since the trace.
    is_stock = not backend.replaced and backend_of(ops) == backend
    return holds if is_stock else lambda ops: backend_of(ops) == backend


def find_definition(layer: Any, backend: Backend | None) -> Definition | str:
    """The layer's definition, or why it can't be traced. With no backend, that is for export."""
    if type(layer).__call__ is not STOCK_CALL:
        return _NOT_PLAIN
    forward = forward_of(layer) if backend is None else past_idle_observers(callback_of(layer))
    if isinstance(forward, Observer):
        return "a profiler is watching each of its calls"
    found = definition_of(forward)
    if found is None:
        return "its backprop is hand-written; torchinc.nn.torch_forward would let it fuse"
    if backend is not None:
        if type(layer) not in (Model, found.kind):
            return _NOT_PLAIN
        if found.why_export_only:
            return found.why_export_only
        if backend_of(layer.ops) != backend:
            return "its Ops differ from its neighbours'"
        # The tracer sees to the others, operation by operation.
        if replaced := backend.replaced & PACKING_METHODS:
            return f"Ops.{min(replaced)} has been replaced"
    return found
