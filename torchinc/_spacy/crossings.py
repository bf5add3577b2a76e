"""Wrappers for spaCy's functions that would copy from the device once for each document.

Each takes the original function first, and calls it for a model that is not on an accelerator.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from spacy.errors import Errors
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.training import validate_examples

from .._arrays.array import DeviceArray
from .._arrays.bridge import Array
from ..backends import CupyOps, TorchOps, get_current_ops
from ..backends._boundary import boundary
from ..kernels.losses import sum_of_squares
from ..model import Model
from ..model._tree import set_dropout_rate


def cuda_stream(original: Callable, *args: Any, **options: Any) -> Any:
    """spaCy makes a cupy stream for any backend but NumpyOps, though only CupyOps uses it."""
    return original(*args, **options) if isinstance(get_current_ops(), CupyOps) else None


def best_classes(original: Callable, tagger: Any, scores: Any) -> Any:
    """Each document's highest-scoring classes, with one copy from the device."""
    is_on_device = type(scores) is list and scores and type(scores[0]) is DeviceArray
    if not (is_on_device and _is_on_accelerator(tagger.model) and _are_rows_of_one_width(scores)):
        return original(tagger, scores)
    best = tagger.model.ops.xp.concatenate(scores).argmax(axis=1).get()
    return numpy.split(best, numpy.cumsum(list(map(len, scores)))[:-1])


def update_tagger(original: Callable, tagger: Any, examples: Any, **options: Any) -> Any:
    """`Tagger.update`, with one check for NaN for the whole batch."""
    if not _can_update(tagger, examples):
        return original(tagger, examples, **options)
    return _update_tagger(tagger, examples, **options)


def _update_tagger(
    tagger: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
) -> Any:
    losses, scores, backprop = _begin_update("Tagger", tagger, examples, drop, losses)
    if numpy.isnan(tagger.model.ops.flatten(scores).sum()):
        raise ValueError(Errors.E940)
    loss, gradients = tagger.get_loss(examples, scores)
    backprop(gradients)
    if sgd is not None and sgd is not False:
        tagger.finish_update(sgd)
    losses[tagger.name] += loss
    return losses


def update_encoder(original: Callable, encoder: Any, examples: Any, **options: Any) -> Any:
    """`Tok2Vec.update`, which adds up each listener's gradient and loss once per batch."""
    if not _can_update(encoder, examples):
        return original(encoder, examples, **options)
    return _update_encoder(encoder, examples, **options)


def _update_encoder(
    encoder: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
) -> Any:
    losses, vectors, backprop = _begin_update("Tok2Vec", encoder, examples, drop, losses)
    ops, shapes = encoder.model.ops, [each.shape for each in vectors]
    lengths = list(map(len, vectors))
    total = ops.alloc2f(sum(lengths), max(width for _, width in shapes))
    by_document = ops.unflatten(total, lengths)

    def accumulate(gradients: Sequence[Array]) -> list[Array]:
        pairs = list(zip(by_document, gradients))
        if [each.shape for each in gradients] == shapes:
            pairs = [(total, ops.flatten(gradients))]
        for target, gradient in pairs:
            target += gradient
            losses[encoder.name] += float(boundary(ops).compute(sum_of_squares, gradient))
        return ops.unflatten(ops.alloc2f(*total.shape), lengths)

    def accumulate_and_backprop(gradients: Sequence[Array]) -> Any:
        accumulate(gradients)
        result = backprop(by_document)
        if sgd is not None:
            encoder.finish_update(sgd)
        return result

    batch = Tok2VecListener.get_batch_id([example.predicted for example in examples])
    for remaining, listener in zip(range(len(encoder.listeners), 0, -1), encoder.listeners):
        listener.receive(batch, vectors, accumulate if remaining > 1 else accumulate_and_backprop)
    return losses


def _begin_update(
    kind: str, component: Any, examples: Any, drop: float, losses: Any
) -> tuple[Any, Any, Callable]:
    """The losses so far, and the model's output and callback."""
    validate_examples(examples, f"{kind}.update")
    losses = {} if losses is None else losses
    losses.setdefault(component.name, 0.0)
    model = set_dropout_rate(component.model, drop)
    return losses, *model.begin_update([example.predicted for example in examples])


def _is_on_accelerator(model: Any) -> bool:
    is_torch = isinstance(model, Model) and isinstance(model.ops, TorchOps)
    return is_torch and boundary(model.ops).device.type != "cpu"


def _can_update(component: Any, examples: Any) -> bool:
    """A batch that is malformed or has no tokens goes to spaCy, which has cases for those."""
    if not (_is_on_accelerator(component.model) and isinstance(examples, list | tuple)):
        return False
    return any(getattr(example, "predicted", None) for example in examples)


def _are_rows_of_one_width(arrays: list[Any]) -> bool:
    if not all(type(each) is DeviceArray for each in arrays):
        return False
    return len({each.shape[1:] for each in arrays}) == 1 and arrays[0].ndim == 2
