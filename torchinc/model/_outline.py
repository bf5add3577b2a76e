"""A model's tree as people want to read it: chains flattened, and repeats folded."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from inspect import unwrap
from typing import Any, Literal

from .._plumbing.tables import printable
from ._collect import distinct, nodes_of, shims_of
from ._parts import Part, Repeat, kind_of, parts_of, torch_modules
from ._repeats import runs

Shape = Literal["layer", "sequence", "branches", "residual", "wrapper", "repeat", "module"]

_LONGEST_NAME = 32
_MAX_DEPTH = 60
_SHAPES: dict[str, Shape] = {
    "chain": "sequence",
    "residual": "residual",
    **dict.fromkeys(("add", "bidirectional", "concatenate", "tuplify"), "branches"),
}
# The attributes that tell one layer's work from another's.
_SETTINGS = "column", "columns", "ngram_size", "pad", "window_size"


def stock_kind(layer: Any) -> str | None:
    """The module in `layers` that its forward function comes from, if it does."""
    package, _, module = getattr(unwrap(layer._func), "__module__", "").rpartition(".")
    return module if package in ("torchinc.layers", "thinc.layers") else None


def short_name(layer: Any) -> str:
    """A combinator's name holds its children's, so it goes by what it does instead."""
    name = str(layer.name)
    if layer.layers and (re.search(r">>|\|", name) or str(layer.layers[0].name) in name):
        name = stock_kind(layer) or re.split(r"[(|]|>>", name)[0] or name
    return _shortened(name)


def _shortened(name: str) -> str:
    name = printable(name[: 4 * _LONGEST_NAME])
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def weights_of(layers: Iterable[Any]) -> list[Any]:
    """Each array once, with the parameters of wrapped torch modules."""
    layers = list(layers)
    own = [each.get_param(n) for each in layers for n in filter(each.has_param, each.param_names)]
    modules = (getattr(shim._model, "parameters", list) for shim in shims_of(layers))
    return _allocated([*own, *(weights for parameters in modules for weights in parameters())])


def _allocated(weights: Iterable[Any]) -> list[Any]:
    """Each once, but for a lazy module's parameters, which have no shape yet."""
    return [W for W in distinct(weights) if "Uninitialized" not in type(W).__name__]


def count_of(weights: Iterable[Any]) -> int:
    return sum(math.prod(getattr(each, "shape", ())) for each in weights)


def is_initialized(layer: Any) -> bool:
    return all(map(layer.has_param, layer.param_names))


def dimensions(layer: Any) -> list[str]:
    """Those that are set, and those that its weights are waiting for."""
    names = sorted(layer.dim_names, key=lambda name: (name != "nI", name != "nO"))
    shown = [name for name in names if layer.has_dim(name) or not is_initialized(layer)]
    return [printable(f"{n}={layer.get_dim(n) if layer.has_dim(n) else '?'}") for n in shown]


def one_line(model: Any) -> str:
    layers = nodes_of(model)
    count = f"{count_of(weights_of(layers)):,} parameters"
    sizes = "".join(f" {each}" for each in dimensions(model))
    state = count if all(map(is_initialized, layers)) else "not initialized"
    return f"<{type(model).__name__} {_shortened(str(model.name))!r}{sizes}, {state}>"


@dataclass
class Item:
    """A layer with its children, or a repeat, whose children are its first round."""

    name: str
    shape: Shape
    # Of its first and last layers, as in the profiler. The parts of a torch module have none.
    numbers: tuple[int, int] = (0, 0)
    children: list["Item"] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    weights: list[Any] = field(default_factory=list)  # Its own.
    parameters: int = 0  # With its children's, in all rounds.
    source: str = ""  # Where its weights or its output really are, if elsewhere.
    span: str = ""  # A repeat's first and last layers.
    remark: str = ""
    likeness: int = 0  # Items that have the same are folded together.

    @property
    def numbering(self) -> str:
        return f"#{self.numbers[0]}" if self.numbers[0] else ""

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Item"]]:
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


class Outliner:
    """Outlines a Model, or a pipeline's models in turn. It shows each layer once."""

    def __init__(self, model_or_nlp: Any, remark: Callable[[Any], str] = lambda layer: "") -> None:
        self._number = {id(layer): n for n, layer in enumerate(nodes_of(model_or_nlp), 1)}
        self._remark, self._shown = remark, set[int]()
        self._likenesses: dict[Hashable, int] = {}
        self._upstream = {
            id(listener): name
            for name, component in getattr(model_or_nlp, "components", ())
            for listener in getattr(component, "listeners", ())
        }

    def outline(self, layer: Any, depth: int = 0) -> Item:
        number = self._number[id(layer)]
        item = Item(short_name(layer), "layer", (number, number), remark=self._remark(layer))
        if id(layer) in self._shown:
            item.source = f"shared: the same as #{number}"
        elif depth >= _MAX_DEPTH and layer.layers:
            item.details, item.parameters = (
                ["nested too deeply"],
                count_of(weights_of(layer.walk())),
            )
        else:
            self._shown.add(id(layer))
            self._describe(item, layer, depth)
        arrays = tuple(
            (str(getattr(W, "shape", "")), str(getattr(W, "dtype", ""))) for W in item.weights
        )
        return self._with_likeness(item, item.source, item.remark, arrays)

    def _describe(self, item: Item, layer: Any, depth: int) -> None:
        kind = stock_kind(layer)
        if layer.layers and kind != "noop":
            item.shape = _SHAPES.get(kind or "", "wrapper")
            inner = self._flattened(layer) if item.shape == "sequence" else layer.layers
            item.children = [self.outline(child, depth + 1) for child in inner]
            if item.shape == "sequence":
                item.children = self._folded(item.children)
            item.numbers = (
                item.numbers[0],
                max(child.numbers[1] for child in [item, *item.children]),
            )
        settings = [(name, layer.attrs.get(name)) for name in _SETTINGS]
        item.details = [] if item.children and not layer.param_names else dimensions(layer)
        item.details += [_setting(*each) for each in settings if _is_telling(*each, item.shape)]
        item.details += [kind_of(shim._model) for shim in layer.shims]
        item.weights = weights_of([layer])
        item.parameters = count_of(item.weights) + sum(child.parameters for child in item.children)
        parts = [part for module in torch_modules(layer) for part in parts_of(module)]
        if parts and not item.children:
            item.shape, item.children = "module", list(map(_outline_part, parts))
        if hasattr(layer, "upstream_name"):
            upstream = self._upstream.get(id(layer), layer.upstream_name)
            item.source = (
                f"listens to {'an earlier encoder' if upstream == '*' else printable(upstream)}"
            )

    def _flattened(self, chain: Any) -> Iterator[Any]:
        """The layers of a chain, and of the chains within it, however deep."""
        waiting = chain.layers[::-1]
        while waiting:
            layer = waiting.pop()
            if stock_kind(layer) == "chain" and id(layer) not in self._shown:
                self._shown.add(id(layer))
                waiting += layer.layers[::-1]
            else:
                yield layer

    def _folded(self, items: list[Item]) -> list[Item]:
        found = runs(items, [item.likeness for item in items])
        return [self._repeat(run, period) if len(run) > 1 else run[0] for run, period in found]

    def _repeat(self, items: list[Item], period: int) -> Item:
        numbers = items[0].numbers[0], items[-1].numbers[1]
        item = Item(f"{len(items) // period} times", "repeat", numbers, items[:period])
        item.span = f"#{numbers[0]} to #{numbers[1]}"
        item.parameters = sum(each.parameters for each in items)
        return self._with_likeness(item)

    def _with_likeness(self, item: Item, *more: Hashable) -> Item:
        key = item.name, item.shape, *item.details, *more, *(c.likeness for c in item.children)
        item.likeness = self._likenesses.setdefault(key, len(self._likenesses))
        return item


def _outline_part(part: Part | Repeat) -> Item:
    children = list(map(_outline_part, part.children))
    if isinstance(part, Repeat):
        item = Item(f"{part.rounds} times", "repeat", children=children, span=part.name)
    else:
        item = Item(_shortened(part.name), "module" if children else "layer", children=children)
        item.details = [_shortened(part.kind)]
        item.weights = _allocated(part.modules[0].parameters(recurse=not children))
    modules = part.members if isinstance(part, Repeat) else part.modules[:1]
    item.parameters = count_of(_allocated(W for each in modules for W in each.parameters()))
    return item


def _is_telling(name: str, value: Any, shape: Shape) -> bool:
    is_plain = isinstance(value, int | str | list | tuple)
    return is_plain and shape != "sequence" and (name, value) != ("pad", 0)


def _setting(name: str, value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
    return printable(f"{name}={text}")[:80]
