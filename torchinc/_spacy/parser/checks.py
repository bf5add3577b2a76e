"""Whether the batched steps support a component's model. Any other runs spaCy's steps."""

from collections.abc import Callable
from typing import Any

from spacy.ml import _precomputable_affine, parser_model, tb_framework
from torch import Tensor

from ...backends import CupyOps, MPSOps, NumpyOps, TorchOps
from ...layers import linear
from ...model import Model
from ...model._observers import forward_of
from .network import read_weights

_OUR_OPS = NumpyOps, TorchOps, MPSOps, CupyOps


def _runs(node: Any, forward: Callable) -> bool:
    """A subclass of Model may override anything."""
    return type(node) is Model and (node._func is forward or forward_of(node) is forward)


def why_unsupported(model: Any, features: tuple[int, ...], classes: int) -> str | None:
    """How a model differs from those of spaCy's `TransitionBasedParser`, or None if it doesn't."""
    found = supported_weights(model, features, classes)
    return found if isinstance(found, str) else None


def supported_weights(model: Any, features: tuple[int, ...], classes: int) -> list[Tensor] | str:
    """What `read_weights` gives, or else `why_unsupported`."""
    if not _runs(model, tb_framework.forward) or len(model.layers) != 3:
        return "its model is not spaCy's transition model"
    if tb_framework.ParserStepModel is not parser_model.ParserStepModel:
        return "something else has replaced spaCy's ParserStepModel"
    _, lower, upper = model.layers
    layers = [(lower, _precomputable_affine.forward)]
    if model.attrs["has_upper"]:
        layers.append((upper, linear.forward))
    for layer, forward in layers:
        if not _runs(layer, forward):
            return "one of its layers has been replaced or wrapped"
        if type(layer.ops) not in _OUR_OPS:
            return f"it runs on {type(layer.ops).__name__}"
    if (weights := read_weights(model)) is None:
        return "it has no float32 weights"
    if lower.get_dim("nF") not in features or layers[-1][0].get_dim("nO") != classes:
        return "its model doesn't fit its transition system"
    return weights


def has_proxy(model: Model) -> bool:
    """Whether any node's parameters are kept elsewhere, as spacy-ray's are."""
    return any(node._params.proxy is not None for node in model.walk())
