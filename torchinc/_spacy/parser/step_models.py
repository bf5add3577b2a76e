"""What spaCy's transition model gives for a batch: its own step model, or a component's choice.

Going through the model, rather than to its layers, keeps its row in profiles and its NVTX range.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import torch
from spacy.ml import _precomputable_affine
from spacy.ml.parser_model import ParserStepModel

from ...backends import NumpyOps
from ...model import Model
from .network import Network
from .training import TrainingSteps

# A model's own list of layers, and what to call in place of `ParserStepModel` for that model.
_request: ContextVar[tuple[Any, Callable | None]] = ContextVar("request", default=(None, None))


def step_model(docs: Any, layers: Any, **options: Any) -> Any:
    """Takes the place of `ParserStepModel` in spaCy's transition model."""
    wanted_for, build = _request.get()
    return (build if build and layers is wanted_for else ParserStepModel)(docs, layers, **options)


@contextmanager
def standing_in(model: Model, build: Callable | None) -> Iterator[None]:
    """Within the block, in this thread, `model` gives what `build` makes, if there is one."""
    token = _request.set((getattr(model, "layers", None), build))
    try:
        yield
    finally:
        _request.reset(token)


def _run_encoder(docs: Any, layers: Any, has_upper: bool, train: bool) -> tuple[Network, Callable]:
    encoder, lower, upper = layers
    X, backprop = encoder(docs, is_train=train)
    if len(X) < (tokens := sum(map(len, docs))):
        raise ValueError(f"The parser's encoder gave {len(X)} vectors for {tokens} tokens.")
    return Network.read(X, lower, upper if has_upper else None), backprop


def encode(model: Model, docs: Sequence[Any]) -> Network:
    """Run the model's encoder, and none of the work that spaCy's own steps would need."""

    def build(docs: Any, layers: Any, *, has_upper: bool, train: bool, **_: Any) -> Any:
        network, backprop = _run_encoder(docs, layers, has_upper, train)
        return SimpleNamespace(network=network, finish_steps=backprop)

    with standing_in(model, build):
        return model.predict(docs).network


def for_training(
    docs: Any, layers: Any, *, has_upper: bool, train: bool, unseen_classes: Any
) -> Any:
    network, backprop = _run_encoder(docs, layers, has_upper, train)
    upper = layers[2] if has_upper else None
    return TrainingSteps(network, backprop, layers[1], upper, unseen_classes or ())


def reusing(network: Network, spans: list[tuple[int, int]]) -> Callable:
    """Builds spaCy's step model for some of a batch's documents, from a network on the host."""
    X = torch.cat([network.X[start:end] for start, end in spans]).numpy()
    lower: Model = Model(
        "precomputable_affine",
        _precomputable_affine.forward,
        dims=dict(zip(("nF", "nO", "nP", "nI"), network.W.shape)),
        params={name: getattr(network, name).contiguous().numpy() for name in ("W", "pad", "b")},
        ops=NumpyOps(),
    )

    def build(docs: Any, layers: Any, **options: Any) -> Any:
        return ParserStepModel(docs, [lambda *_, **__: (X, None), lower, layers[2]], **options)

    return build
