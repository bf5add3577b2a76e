"""Running spaCy's transition model with another forward function.

spaCy's compiled methods get a step model for each batch by calling `self.model`. To give them
another, they are called on a shallow copy of the component, whose model has another forward
function. The component itself doesn't change, so other threads can go on using it.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from ..._graph import predicted_rows
from ...backends._boundary import boundary
from ...kernels.memory import raising_memory_error
from ...layers.chain import forward as _chain_forward
from ...model import Model
from ...model._observers import Observer
from .network import EncodedBatch, read_weights
from .training import TrainingSteps


class _ModelView:
    """Calls go to `forward`. Everything else reads and edits the model, as adding a label does."""

    def __init__(self, model: Model, forward: Callable) -> None:
        vars(self).update(_model=model, _forward=_with_observers(model._func, forward))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    @raising_memory_error
    def begin_update(self, docs: Any) -> tuple[Any, Callable]:
        return self._forward(self._model, docs, is_train=True)


def _with_observers(original: Callable, forward: Callable) -> Callable:
    """`forward` within copies of the original's observers, for its profile row and NVTX range."""
    if not isinstance(original, Observer):
        return forward
    observer: Any = object.__new__(type(original))  # `copy.copy` would unwrap the profiler's.
    inner = _with_observers(original.__wrapped__, forward)
    vars(observer).update(vars(original), __wrapped__=inner)
    return observer


def with_forward(component: Any, forward: Callable) -> Any:
    """A component that shares all of this one's state, but whose model runs `forward`."""
    duplicate = copy.copy(component)
    duplicate.model = _ModelView(component.model, forward)
    return duplicate


def _run_encoder(
    weights: Sequence[Tensor], model: Model, docs: Any, is_train: bool
) -> tuple[EncodedBatch, Any]:
    encoder, lower, _ = model.layers
    is_chain = type(encoder) is Model and encoder._func is _chain_forward and encoder.layers
    # For a sentence, making an array of a graph's tensor and back costs as much as the product.
    X = predicted_rows(encoder, docs, lower.ops) if is_chain and not is_train else None
    backprop = None
    if X is None:
        vectors, backprop = encoder(docs, is_train=is_train)
        X = boundary(lower.ops).tensor(vectors).float()
    if X.shape[0] < (tokens := sum(map(len, docs))):
        raise ValueError(f"The parser's encoder gave {len(X)} vectors for {tokens} tokens.")
    return EncodedBatch(X, *weights), backprop


def encode(model: Model, docs: Sequence[Any], weights: Sequence[Tensor] = ()) -> EncodedBatch:
    """Run the model's encoder, and none of the work that spaCy's own steps would need.

    weights: from `read_weights`, if the caller has them already.
    """
    forward = partial(_run_encoder, weights or read_weights(model))
    return _with_observers(model._func, forward)(model, docs, False)[0]


def step_model(model: Model, docs: Any, is_train: bool) -> tuple[TrainingSteps, Callable]:
    """A forward function that gives torchinc's step model, for training."""
    steps = TrainingSteps(model, *_run_encoder(read_weights(model), model, docs, is_train))
    return steps, steps.finish_steps
