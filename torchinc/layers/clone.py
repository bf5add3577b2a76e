"""Repeating a layer."""

from ..config import registry
from ..model import InT, Model, OutT
from .chain import chain
from .noop import noop


@registry.layers("clone.v1")
def clone(orig: Model[InT, OutT], n: int) -> Model[InT, OutT]:
    """A chain of the layer and n - 1 copies, each with weights of its own."""
    if n < 0:
        raise ValueError(f"Cannot clone a layer {n} times.")
    layers: list[Model] = [orig, *(orig.copy() for _ in range(n - 1))] if n else [noop()]
    return chain(*layers) if n > 1 else layers[0]
