"""Keeping a layer on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._graph import Batch, Tracer, traced_as
from ..backends import Ops
from ..config import registry
from ..model import Model
from ..types import ArgsKwargs
from ._batches import NUMPY_OPS, is_batch, map_data, through
from ._dims import dims_of, initialize_child

_CONTAINERS = ArgsKwargs, dict, list, tuple


@registry.layers("with_cpu.v1")
def with_cpu(layer: Model, ops: Ops) -> Model:
    """Move the layer to the CPU. Its input is brought there, and its output taken to `ops`."""
    layer.to_cpu()
    name = f"with_cpu({layer.name})"
    return Model(name, forward, init=init, dims=dims_of(layer), layers=[layer], ops=ops)


def moved_to(ops: Ops, batch: Any) -> Any:
    if type(batch) is list:  # Most often of Docs, where looking at one is enough.
        samples = {type(item): item for item in batch}.values()
        if not any(is_batch(each) or isinstance(each, _CONTAINERS) for each in samples):
            return batch
    return map_data(ops.asarray, batch, ops.asarray)


_to_host = partial(moved_to, NUMPY_OPS)


def forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    return through(model.layers[0], X, is_train, _to_host, partial(moved_to, model.ops))


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    # On another device the child's Ops differ from this layer's, and so it is refused.
    return g.child(0, X)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, _to_host)
