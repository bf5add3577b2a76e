"""A wrapped torch module's parts, down to a transformer's attention and feed-forward blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import nn

from .._plumbing.tables import printable
from ._repeats import runs

_LISTS = "ModuleList", "Sequential"
_MAX_DEPTH = 12


class Part(NamedTuple):
    """A submodule. One in a repeat stands for its like in every round, which `modules` has."""

    name: str
    kind: str
    modules: list[nn.Module]
    children: list["Part | Repeat"]


class Repeat(NamedTuple):
    name: str  # Such as "layers.0 to layers.11".
    rounds: int
    members: list[nn.Module]  # Of all rounds.
    children: list[Part]


def torch_modules(layer: Any) -> list[nn.Module]:
    return [shim._model for shim in layer.shims if isinstance(shim._model, nn.Module)]


def parts_of(module: nn.Module) -> list[Part | Repeat]:
    """A module is opened if it is on the way to a list of layers, or is in one."""
    return list(_parts([module], "", 0))


def kind_of(module: Any) -> str:
    return printable(getattr(module, "original_name", type(module).__name__))  # TorchScript's.


def _parts(alike: list[nn.Module], prefix: str, depth: int) -> Iterator[Part | Repeat]:
    """The parts of modules that have one structure."""
    if depth >= _MAX_DEPTH:
        return
    members: list[tuple[str, list[Any]]] = [
        (prefix + printable(name), [each._modules[name] for each in alike])
        for name, child in alike[0]._modules.items()
        if child is not None
    ]
    if kind_of(alike[0]) in _LISTS:
        for run, period in runs(members, [_structure(modules[0]) for _, modules in members]):
            yield from _folded(run, period, depth)
        return
    for name, modules in members:
        if kind_of(modules[0]) == "ModuleList":  # It is never called, so its members stand for it.
            yield from _parts(modules, f"{name}.", depth + 1)
        else:
            leads_to_list = any(kind_of(each) in _LISTS for each in modules[0].modules())
            yield _part(name, modules, leads_to_list or len(members) == 1, depth)


def _folded(run: list[tuple[str, list[Any]]], period: int, depth: int) -> list[Any]:
    first_round = [
        _part(run[place][0], [m for _, modules in run[place::period] for m in modules], True, depth)
        for place in range(period)
    ]
    if len(run) == period:
        return first_round
    members = [modules[0] for _, modules in run]
    return [Repeat(f"{run[0][0]} to {run[-1][0]}", len(run) // period, members, first_round)]


def _part(name: str, modules: list[Any], is_open: bool, depth: int) -> Part:
    children = list(_parts(modules, "", depth + 1)) if is_open else []
    return Part(name, kind_of(modules[0]), modules, children)


def _structure(module: nn.Module) -> list[Any]:
    return [
        (
            name,
            kind_of(each),
            [key for key, child in each._modules.items() if child is not None],
            [W.shape for W in each.parameters(False) if not nn.parameter.is_lazy(W)],
        )
        for name, each in module.named_modules()
    ]
