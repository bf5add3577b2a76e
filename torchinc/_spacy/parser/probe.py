"""Comparing our steps with spaCy's, on a release whose compiled rules we haven't seen.

The probe has no side effects: it has its own vocab, generators and context, and uses no model ids.
"""

import threading
from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar
from typing import Any

import numpy
import spacy

from ...backends import NumpyOps
from ...backends._current import context_ops
from ...model import _is_counting
from .. import patches
from . import samples, step_models
from .moves import Arc, Entity
from .network import read_weights
from .samples import SampleConfig

_NAMES = {"parser": "parser", "ner": "entity recognizer"}
_KINDS_OF_MOVE: dict[str, set] = {"parser": set(Arc), "ner": set(Entity) - {Entity.NEVER}}
# (extra_tokens, pieces, has_upper), which between them cover each value of each setting.
_ARCHITECTURES = (False, 2, True), (True, 3, False), (True, 1, True)
_DOCUMENTS, _LENGTH = 46, 10  # Enough that the parser doesn't leave them to spaCy.
_ANNOTATIONS = ["HEAD", "DEP", "SENT_START", "ENT_IOB", "ENT_TYPE"]

_is_within_probe: ContextVar[bool] = ContextVar("is_within_probe", default=False)


class _Disagreement(Exception):
    pass


class Probe:
    """classes: our "parser" and "ner", each with spaCy's class as its last base."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        self._classes, self._started = classes, threading.Lock()
        self._reason: str | None = "a probe is still comparing them with torchinc's"

    def why_not_trusted(self) -> str | None:
        """The first call runs the probe. Meanwhile other threads don't wait, but get a reason."""
        if _is_within_probe.get():
            return None
        if self._started.acquire(blocking=False):
            try:
                self._reason = Context().run(self._run)
            except BaseException:  # After an interrupt, the next call tries again.
                self._started.release()
                raise
        return self._reason

    def _run(self) -> str | None:
        _is_within_probe.set(True)
        _is_counting.set(False)
        context_ops.set(NumpyOps())
        try:
            for kind, cls in self._classes.items():
                _compare(kind, cls)
        except _Disagreement as error:
            return f"on a probe, spaCy {spacy.__version__}'s {_NAMES[kind]} {error}"
        except Exception as error:
            return f"a probe of spaCy {spacy.__version__}'s {_NAMES[kind]} raised {error!r}"
        return None


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise _Disagreement(otherwise)


def _compare(kind: str, cls: type) -> None:
    vocab, taken = samples.new_vocab(), set()
    for seed, shape in enumerate(_ARCHITECTURES):
        config = SampleConfig(kind, seed, *shape)
        ours, theirs = (samples.component(each, vocab, config) for each in (cls, cls.__bases__[-1]))
        taken |= _compare_predictions(ours, theirs, config)
        _compare_updates(ours, theirs, config)
    missed = sorted(each.name for each in _KINDS_OF_MOVE[kind] - taken)
    _require(not missed, f"never came to the moves {', '.join(missed)}")


def _compare_predictions(ours: Any, theirs: Any, config: SampleConfig) -> set[int]:
    """Raises if they differ. Otherwise gives the kinds of move that were taken."""
    docs, copies = (samples.documents(ours.vocab, config, _DOCUMENTS, _LENGTH) for _ in range(2))
    _require(not ours._reason_to_use_spacy_steps(), "was not one that torchinc's steps take")
    decoded = ours._decode(docs, step_models.encode(ours.model, docs, read_weights(ours.model)))
    _require(decoded, "was not one that torchinc's steps take")
    taken = set(decoded.kinds)
    _require(_annotations(ours, docs) == _annotations(theirs, copies), "took other moves")
    return taken


def _annotations(pipe: Any, docs: list[Any]) -> list[Any]:
    """The first document goes alone, and so through the compiled loop."""
    annotated = pipe.pipe(docs[1:], batch_size=4 * len(docs))  # spaCy splits a batch in four.
    return [doc.to_array(_ANNOTATIONS).tolist() for doc in (pipe(docs[0]), *annotated)]


def _compare_updates(ours: Any, theirs: Any, config: SampleConfig) -> None:
    for actual, expected in zip(_update(ours, config), _update(theirs, config), strict=True):
        tolerance = 1e-4 * max(1, numpy.abs(expected).max())
        is_close = actual.shape == expected.shape and numpy.allclose(actual, expected, 0, tolerance)
        _require(is_close, "had other gradients")
    unseen = (pipe.model.attrs["unseen_classes"] for pipe in (ours, theirs))
    _require(next(unseen) == next(unseen), "learned other classes")


def _update(pipe: Any, config: SampleConfig) -> list[numpy.ndarray]:
    """The loss, and each parameter's gradient."""
    rng = numpy.random.default_rng(config.seed)

    def draw_mask(original: Callable, shape: tuple[int, ...], rate: float) -> Any:
        if not _is_within_probe.get():
            return original(shape, rate)
        # Scaling by 2, and not by 1 / (1 - rate), keeps the scores exact.
        return numpy.where(rng.random(shape) < rate, 0, 2).astype("float32")

    with patches.wrapped_dropout_masks(draw_mask):
        losses = pipe.update(samples.examples(pipe.vocab, config))
    gradients = [node.get_grad(name) for node in pipe.model.walk() for name in node.param_names]
    return [numpy.asarray(losses[pipe.name]), *gradients]
