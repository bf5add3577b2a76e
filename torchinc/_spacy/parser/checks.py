"""Whether the batched steps support a component's model. Any other runs spaCy's steps."""

from typing import Any

from spacy.ml import _precomputable_affine, parser_model, tb_framework

from ...backends import CupyOps, MPSOps, NumpyOps, TorchOps
from ...layers import linear
from ...model import Model
from ...model._observers import forward_of

_OUR_OPS = NumpyOps, TorchOps, MPSOps, CupyOps


def _known_forward(node: Any) -> Any:
    """A node's forward function, or None for a subclass of Model, which may override anything."""
    return forward_of(node) if type(node) is Model else None


def _has_weights(node: Model) -> bool:
    return all(
        node.has_param(name) and node.get_param(name).dtype == "float32"
        for name in node.param_names
    )


def why_unsupported(model: Any, features: tuple[int, ...], classes: int) -> str | None:
    """How a model differs from those of spaCy's `TransitionBasedParser`, or None if it doesn't."""
    if _known_forward(model) is not tb_framework.forward or len(model.layers) != 3:
        return "its model is not spaCy's transition model"
    if tb_framework.ParserStepModel is not parser_model.ParserStepModel:
        return "something else has replaced spaCy's ParserStepModel"
    _, lower, upper = model.layers
    layers = {lower: _precomputable_affine.forward}
    if model.attrs["has_upper"]:
        layers[upper] = linear.forward
    for layer, forward in layers.items():
        if _known_forward(layer) is not forward:
            return "one of its layers has been replaced or wrapped"
        if type(layer.ops) not in _OUR_OPS:
            return f"it runs on {type(layer.ops).__name__}"
        if not _has_weights(layer):
            return "it has no float32 weights"
    if lower.get_dim("nF") not in features or [*layers][-1].get_dim("nO") != classes:
        return "its model doesn't fit its transition system"
    return None


def has_proxy(model: Model) -> bool:
    """Whether any node's parameters are kept elsewhere, as spacy-ray's are."""
    return any(node._params.proxy is not None for node in model.walk())
