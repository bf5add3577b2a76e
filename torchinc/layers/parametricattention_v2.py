"""Attention to a learned query, with learned keys."""

from typing import Any

from ..config import registry
from ..model import Model
from ..types import Floats2d, Ragged
from ..types._nested import get_width
from . import parametricattention
from ._definition import Builder, definition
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


@definition
def forward(g: Builder, Xr: Ragged) -> Ragged:
    return parametricattention.attend(g, Xr, KEY_TRANSFORM_REF)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    parametricattention.init(model, X if X is not None and get_width(X) else None)
    initialize_child(model, X, Y, lambda batch: batch.dataXd)
