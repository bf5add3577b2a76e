"""Which layers run within a graph, and why the others don't. It runs nothing itself."""

from itertools import groupby
from typing import Any

from .._graph import backend_of, find_definition, refusals
from .._plumbing.switches import is_fusion_off
from ..model import Model
from ..model._outline import stock_kind

# They pass data on, or change only its form, so they are no reason to build a graph.
_PASSIVE = {
    "dropout",
    "noop",
    "list2array",
    "list2padded",
    "list2ragged",
    "padded2list",
    "ragged2list",
}


def how_each_runs(layers: list[Any]) -> dict[int, str]:
    """By `id()`. Reasons that depend on the input show only once the model has run."""
    if is_fusion_off():
        return {id(layer): "alone: TORCHINC_FUSION=0" for layer in layers if not layer.layers}
    chains = [each for each in layers if type(each) is Model and stock_kind(each) == "chain"]
    reasons = {id(layer): reason for chain in chains for layer, reason in refusals(chain).items()}
    reasons |= {id(layer): reason for layer in layers if (reason := _reason(layer))}
    work = _work_within(layers, reasons)
    fused: set[int] = set()
    for chain in chains:
        if id(chain) not in fused:
            for is_traced, group in groupby(chain.layers, lambda layer: id(layer) in work):
                run = list(group)
                if is_traced and sum(work[id(layer)] for layer in run) > 1:
                    fused.update(id(each) for layer in run for each in layer.walk())
    usual = {
        id(layer): _as_fused(layer) if id(layer) in fused else "alone: no neighbour to fuse with"
        for layer in layers
        if not layer.layers
    }
    return usual | {key: f"alone: {reason}" for key, reason in reasons.items()}


def _as_fused(layer: Any) -> str:
    """Which methods of Ops a layer calls shows only once it has run."""
    backend = backend_of(layer.ops)
    if backend is None or not backend.replaced:
        return "fused"
    return f"fused, unless it calls Ops.{' or Ops.'.join(sorted(backend.replaced))}"


def _reason(layer: Any) -> str | None:
    backend = backend_of(layer.ops)
    if backend is None:
        return "its Ops are not torchinc's, or Model has been patched"
    found = find_definition(layer, backend)
    if isinstance(found, str):
        return "it reads another component's output" if hasattr(layer, "upstream_name") else found
    weights = (layer.get_param(name) for name in filter(layer.has_param, layer.param_names))
    is_float32 = all(str(getattr(W, "dtype", "")).endswith("float32") for W in weights)
    return None if is_float32 else "its weights are not float32"


def _work_within(layers: list[Any], reasons: dict[int, str]) -> dict[int, int]:
    """For each layer that is traced with all its children: how many of them compute something."""
    work: dict[int, int] = {}
    seen: set[int] = set()
    for root in layers:
        for layer in () if id(root) in seen else root.walk(order="dfs_post"):
            seen.add(id(layer))
            if id(layer) not in reasons and all(id(child) in work for child in layer.layers):
                kind = stock_kind(layer)
                computes = (
                    kind in ("add", "concatenate", "residual")
                    if layer.layers
                    else kind not in _PASSIVE
                )
                work[id(layer)] = computes + sum(work[id(child)] for child in layer.layers)
    return work
