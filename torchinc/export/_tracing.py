"""Tracing a whole model for export, for each kind of input that it takes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch

from .._graph import (
    FLOATS,
    IDS,
    LENGTHS,
    OBJECT_TYPES,
    OBJECTS,
    Batch,
    Definition,
    Graph,
    Kind,
    Refusal,
    Sequences,
    Tracer,
    Uninitialized,
    Value,
    keeps_sequences_apart,
    layer_at,
    optimized,
    placeholder,
    values_in,
    with_fixed_gaps,
)
from ..layers import chain, noop
from ..model import Model
from ..model._collect import nodes_of
from . import _custom

_SPARE_WIDTHS = 1021, 1022  # For models that take any width. With two, it shows whether they do.
_HELP = (
    "A layer of your own exports as it is if it is written with `torchinc.nn.torch_forward`. "
    "For any other, register a torch module with `@torchinc.export.lowering(forward)`."
)


class ExportError(ValueError):
    """A model, or a pipeline's component, can't be exported."""


class Traced(NamedTuple):
    """The graph's inputs are the Ops, those of `input`, the numbers, and what `weights` names.

    weights: a layer's place in `nodes_of(model)`, with a parameter's name, or None for its module.
    """

    input: Batch
    output: Batch
    graph: Graph
    numbers: tuple[float, ...]
    weights: list[tuple[int, str | None]]
    keeps_sequences_apart: bool


class _ExportTracer(Tracer):
    takes_any_attribute = True

    def __init__(self, root: Model, is_train: bool, modules: Mapping[Model, torch.nn.Module]):
        super().__init__(root, is_train, None)
        self._modules = modules
        self.handles: dict[Model, Value] = {}

    def find_definition(self, layer: Any) -> Definition | str:
        if layer not in self._modules:
            return super().find_definition(layer)
        handle = self.handles.setdefault(layer, Value(OBJECTS))
        trace = partial(
            _custom.trace_module, layer=layer, module=self._modules[layer], handle=handle
        )
        return Definition(layer._func, trace)


class ModelTracer:
    """modules: the layers that a torch module stands for."""

    def __init__(self, model: Model, modules: Mapping[Model, torch.nn.Module]) -> None:
        self._modules, self._layers = modules, nodes_of(model)
        self._root = chain(model, noop())  # A tracer traces a root's children.
        self._furthest: tuple[int, Refusal] | None = None

    def trace(self, kind: Kind, is_train: bool) -> Traced:
        tracer, X = _ExportTracer(self._root, is_train, self._modules), placeholder(kind)
        if isinstance(X, Sequences) and X.form == "padded":
            tracer.padded_with_zeros.add(X.data)
        try:
            Y = tracer.child(0, X)
            is_arrays = all(value.dtype != OBJECTS for value in values_in(Y))
            tracer.require(is_arrays, "its output is not arrays")
        except Refusal as refusal:
            progress = len(tracer.layers) + len(tracer.nodes)
            if self._furthest is None or progress > self._furthest[0]:
                self._furthest = progress, refusal
            raise self.error() from None
        place = {layer: index for index, layer in enumerate(self._layers)}
        weights: list[tuple[int, str | None]] = [
            *((place[tracer.layers[each.layer]], each.name) for each in tracer.guards.parameters),
            *((place[layer], None) for layer in tracer.handles),
        ]
        inputs = (
            tracer.ops,
            *values_in(X),
            *tracer.numbers,
            *tracer.parameters,
            *tracer.handles.values(),
        )
        # Lengths stay an input even if nothing reads them, so that all calls for Docs look alike.
        lengths = [v for node in tracer.nodes for v in node.outputs if v.dtype == LENGTHS]
        graph = optimized(Graph(inputs, tuple(tracer.nodes), (*values_in(Y), *lengths)))
        numbers = tuple(float(tracer.layers[i].attrs[name]) for i, name in tracer.guards.numbers)
        are_apart = keeps_sequences_apart(tracer.nodes)
        return Traced(X, Y, with_fixed_gaps(graph), numbers, weights, are_apart)

    def error(self) -> ExportError:
        """About the layer that stopped the attempt which got furthest."""
        assert self._furthest is not None
        refusal = self._furthest[1]
        layer = layer_at(self._root, refusal.path or (0,))
        name = layer.name if len(layer.name) <= 60 else f"{layer.name[:57]}..."
        advice = "Initialize the model first." if isinstance(refusal, Uninitialized) else _HELP
        number = self._layers.index(layer) + 1
        return ExportError(f"Cannot export layer '{name}' (#{number}): {refusal.reason}. {advice}")

    def infer_kinds(self) -> list[Kind]:
        """The kinds of input that the model takes, at most one for each signature."""
        found: dict[tuple, Kind] = {}
        is_open = False
        for family in _families(self._likely_widths()):
            if signature(family[0]) in found:
                continue
            fitting = list(self.fitting(family, is_train=False))
            if len({_outline(each.graph) for _, each in fitting}) > 1:
                is_open = True
            elif fitting:
                found[signature(family[0])] = fitting[0][0]
        if is_open and not found:
            raise ExportError(
                "What this model computes depends on its input's width, which no layer fixes. "
                "Pass a sample input: to_torch(model, example)."
            )
        if not found:
            raise self.error()
        return list(found.values())

    def fitting(self, kinds: list[Kind], is_train: bool) -> Iterator[tuple[Kind, Traced]]:
        for kind in kinds:
            with suppress(ExportError):
                yield kind, self.trace(kind, is_train)

    def _likely_widths(self) -> list[int]:
        """The first layers' input widths, and what they are before a window or a concatenation."""
        sizes, others = [], []
        for layer in self._layers:
            weights: list[Any] = list(
                map(layer.get_param, filter(layer.has_param, layer.param_names))
            )
            weights += self._modules[layer].parameters() if layer in self._modules else []
            sizes += [layer.maybe_get_dim("nI"), *(W.shape[-1] for W in weights if W.shape)]
            others += [W.shape[0] for W in weights if W.shape]  # For a user's `X @ W`.
        first = list(dict.fromkeys(filter(None, sizes + others)))[:6]
        parts = [size // n for n in range(1, 16) for size in first if size % n == 0]
        return list(dict.fromkeys((*_SPARE_WIDTHS, *parts)))


def _families(widths: list[int]) -> Iterator[list[Kind]]:
    """Kinds that differ only in width. Of those that are called alike, the likelier come first."""
    forms = "array", "list", "ragged", "padded"
    if OBJECT_TYPES:
        yield [Kind("objects")]
    singles = [
        *([Kind(form, FLOATS, (width,)) for width in widths] for form in (*forms, "3d")),
        *([Kind(form, IDS, (width,)) for width in _SPARE_WIDTHS] for form in forms[:3]),
        *([Kind(form, IDS)] for form in forms[:3]),
    ]
    yield from singles
    for family in singles:
        yield [Kind("tuple", items=(kind, kind)) for kind in family]
    yield [Kind("tuple", items=tuple(Kind("array", dtype) for dtype in (IDS, FLOATS, IDS)))]


def signature(kind: Kind) -> tuple[tuple[bool, int], ...]:
    """For each tensor in a call: whether it is floats, and its number of axes."""
    if kind.form in ("tuple", "objects"):
        return sum(map(signature, kind.items), ())
    data = kind.dtype == FLOATS, len(kind.shape) + 1 + (kind.form == "3d")
    return (data,) if kind.form in ("array", "3d") else (data, (False, 1))


def _outline(graph: Graph) -> tuple:
    return tuple((node.operation.name, tuple(node.options.items())) for node in graph.nodes)
