"""Attention to a learned query, with learned keys."""

from collections.abc import Callable
from typing import Any

from .._graph import Batch, Builder, lowering
from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ..types._nested import get_width
from . import parametricattention
from ._dims import initialize_child
from .noop import noop

KEY_TRANSFORM_REF = "key_transform"
InT = Ragged
OutT = Ragged


@registry.layers("ParametricAttention.v2")
def ParametricAttention_v2(
    *, key_transform: Model[Floats2d, Floats2d] | None = None, nO: int | None = None
) -> Model[InT, OutT]:
    """ParametricAttention, where the rows go through `key_transform` before they are scored."""
    keys: Model = noop() if key_transform is None else key_transform
    model: Model = Model("para-attn", forward, init=init, dims={"nO": nO}, params={"Q": None})
    model.layers.append(keys)
    model.set_ref(KEY_TRANSFORM_REF, keys)
    return model


def forward(model: Model, Xr: Ragged, is_train: bool) -> tuple[Ragged, Callable]:
    keys, backprop_keys = model.get_ref(KEY_TRANSFORM_REF)(Xr.dataXd, is_train=is_train)
    return parametricattention.attend(model, Xr, keys, backprop_keys)


@lowering(forward, *parametricattention.METHODS)
def _lower(graph: Builder, X: Batch) -> Batch:
    keys = graph.child(KEY_TRANSFORM_REF, graph.sequences(X, "ragged").data)
    return parametricattention.lower_attention(graph, X, keys)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    parametricattention.init(model, X if X is not None and get_width(X) else None)
    initialize_child(model, X, Y, lambda batch: batch.dataXd)
