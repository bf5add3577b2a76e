"""The subclasses that spaCy's factories build under the hook."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate, repeat
from typing import Any, ClassVar, NamedTuple

import numpy
import spacy
import torch
from spacy import attrs, pipeline
from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from spacy.tokens import Doc
from spacy.util import minibatch
from torch import Tensor

from ..._arrays.host import CPU
from ...kernels.memory import raising_memory_error
from ...kernels.modes import inference_mode
from ...model._tree import set_dropout_rate
from .. import patches
from ..layers import token_attributes
from . import arcs, batching, checks, compiled_loop, entities, step_models
from .fixes import HANDLER, WithErrorHandler, WithPermanentLabels
from .moves import Moves
from .network import EncodedBatch, MoveScorer, NotFinite
from .probe import Probe
from .systems import ids_of_labels, moves_of


class _Decoded(NamedTuple):
    states: list[Any]  # A final one for each document.
    kinds: Iterator[int]  # Of the moves that were taken. Only the probe reads them.


class _BatchedSteps(WithErrorHandler, WithPermanentLabels):
    """What the two components share. Like spaCy's, they have no `__dict__`."""

    __slots__ = ()
    _system: ClassVar[type]
    _feature_counts: ClassVar[tuple[int, int]]  # Without `extra_state_tokens`, and with.

    def _reason_to_use_spacy_steps(self: Any) -> str | None:
        """None if the batched steps can run."""
        found = self._weights_or_reason()
        return found if isinstance(found, str) else None

    def _weights_or_reason(self: Any) -> list[Tensor] | str:
        """Not cached, as a model can be edited at any time."""
        if type(self) not in (DependencyParser, EntityRecognizer):
            return "it is a subclass"
        if reason := patches.why_switched_off() or why_release_differs():
            return reason
        if self.cfg["beam_width"] != 1:
            return "it uses a beam"
        if type(self.moves) is not self._system:
            return "it has a transition system of its own"
        return checks.supported_weights(self.model, self._feature_counts, self.moves.n_moves)

    def pipe(self: Any, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate documents, in order. spaCy splits each batch in four by length, which is slower.

        Batches are split as in spaCy only where the annotations might depend on it.
        """
        for batch in minibatch(docs, batch_size):
            self._restore_labels()
            is_ours = not self._reason_to_use_spacy_steps() and self._supported_moves()
            if not (is_ours and batching.allows_any_batch(self.model)):
                yield from super().pipe(batch, batch_size=batch_size)  # type: ignore[misc]
                continue
            try:
                self.set_annotations(batch, self.predict(batch))
            except Exception as error:
                self.get_error_handler()(self.name, self, batch, error)
            else:
                yield from batch

    @raising_memory_error
    def greedy_parse(self: Any, docs: Sequence[Doc], drop: float = 0.0) -> list[Any]:
        """A final state for each document."""
        self._ensure_labels_are_added(docs)  # First, as it may replace the weights.
        weights = self._weights_or_reason()
        if isinstance(weights, str) or not any(map(len, docs)):
            return super().greedy_parse(docs, drop)  # type: ignore[misc]
        encoded = step_models.encode(set_dropout_rate(self.model, drop), docs, weights)
        try:
            decoded = self._decode(docs, encoded)
        except NotFinite:
            decoded = None
        return decoded.states if decoded else compiled_loop.parse(self, docs, encoded)

    def _decode(self, docs: Sequence[Doc], encoded: EncodedBatch) -> _Decoded | None:
        """Decode with the batched steps, or give None if these documents need spaCy's."""
        raise NotImplementedError

    def update(
        self: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        """spaCy's greedy update, with one backward pass for all of its steps."""
        # A proxy counts the calls of `inc_grad`, of which spaCy makes one for each step.
        component = self
        if not (self._reason_to_use_spacy_steps() or checks.has_proxy(self.model)):
            component = step_models.with_forward(self, step_models.step_model)
        original: Any = super(_BatchedSteps, component)
        return original.update(examples, drop=drop, sgd=sgd, losses=losses)

    def _supported_moves(self: Any) -> Moves | None:
        """The transition system's classes, or None if prediction needs spaCy's steps."""
        # spaCy gives unseen classes the lowest score among all the states that it scores together.
        # Unless they come last, which class wins a tie with that score depends on its batches.
        unseen, count = self.model.attrs["unseen_classes"], self.moves.n_moves
        if unseen and set(unseen) != set(range(count - len(unseen), count)):
            return None
        try:
            return moves_of(self.moves)
        except KeyError:  # A label that has an id but no string.
            return None

    def _scorer(self: Any, encoded: EncodedBatch, device: torch.device) -> MoveScorer:
        return MoveScorer(encoded.to(device), len(self.model.attrs["unseen_classes"]))


class EntityRecognizer(_BatchedSteps, pipeline.EntityRecognizer):
    """spaCy's entity recognizer, which scores all of a batch's tokens at once."""

    __slots__ = HANDLER, compiled_loop.IDLE
    _system, _feature_counts = BiluoPushDown, (3, 6)

    def _ensure_labels_are_added(self, docs: Sequence[Doc]) -> Any:
        """spaCy looks for labels by making a Token of each token."""
        labelled = [doc for doc in docs if doc.has_annotation(attrs.ENT_TYPE)]
        return super()._ensure_labels_are_added(labelled)

    def _decode(self, docs: Sequence[Doc], encoded: EncodedBatch) -> _Decoded | None:
        if (moves := self._supported_moves()) is None:
            return None
        types, iob, is_space, starts = _attributes(
            docs, attrs.ENT_TYPE, attrs.ENT_IOB, attrs.IS_SPACE, attrs.SENT_START
        )
        label_ids, ends = ids_of_labels(self.moves), list(accumulate(map(len, docs)))
        tokens = entities.EntityTokens(_indices(types, label_ids), iob, is_space, starts == 1, ends)
        with inference_mode() if encoded.X.is_cpu else nullcontext():
            scorer = self._scorer(encoded, encoded.X.device)
            host_scorer = scorer if encoded.X.is_cpu else self._scorer(encoded, CPU)
            found = entities.find_entities(tokens, moves, scorer, host_scorer)
        states = self.moves.init_batch(docs)
        _record_entities(states, found, label_ids)
        return _Decoded(states, entities.kinds_of_move(found, len(tokens.iob)))


class DependencyParser(_BatchedSteps, pipeline.DependencyParser):
    """spaCy's parser, which parses a batch's sentences in parallel where that is faster."""

    __slots__ = HANDLER, compiled_loop.IDLE
    _system, _feature_counts = ArcEager, (8, 13)

    def _decode(self, docs: Sequence[Doc], encoded: EncodedBatch) -> _Decoded | None:
        lengths = list(map(len, docs))
        moves = self._supported_moves() if arcs.is_worth_batching(lengths) else None
        if moves is None or not arcs.can_always_move(moves):
            return None
        starts, is_punct, is_space, is_lower = _attributes(
            docs, attrs.SENT_START, attrs.IS_PUNCT, attrs.IS_SPACE, attrs.IS_LOWER
        )
        ends = numpy.cumsum(lengths)
        tokens = arcs.ParserTokens(starts, (is_punct | is_space) != 0, is_lower != 0, ends)
        encoded = encoded.to(CPU)
        with inference_mode():
            histories = arcs.parse(tokens, moves, self._scorer(encoded, CPU))
        states, transition = self.moves.init_batch(docs), self.moves.transition
        for state, classes in zip(states, histories):
            deque(map(transition, repeat(state), classes or ()), maxlen=0)
        if rest := [i for i, classes in enumerate(histories) if classes is None]:
            X = torch.cat([encoded.X[ends[i] - lengths[i] : ends[i]] for i in rest])
            finished = compiled_loop.parse(self, [docs[i] for i in rest], encoded._replace(X=X))
            for i, state in zip(rest, finished):
                states[i] = state
        kinds = (moves.kinds[each] for classes in histories for each in classes or ())
        return _Decoded(states, kinds)


_PROBE = Probe({"parser": DependencyParser, "ner": EntityRecognizer})


def why_release_differs() -> str | None:
    """Why this release of spaCy may not have our rules. An unknown one is probed, once."""
    return None if patches.is_known(spacy.__version__) else _PROBE.why_not_trusted()


def _attributes(docs: Sequence[Doc], *ids: int) -> numpy.ndarray:
    """(attributes, tokens), as int64."""
    return token_attributes(docs, list(ids)).view("int64").T


def _indices(ids: numpy.ndarray, known: list[int]) -> numpy.ndarray:
    """The index of each string id in `known`, whose first item is the id 0."""
    if (given := ids.nonzero()[0]).size:
        ids, index_of = ids.copy(), {each: index for index, each in enumerate(known)}
        ids[given] = [index_of[each] for each in ids[given].view("uint64").tolist()]
    return ids


def _record_entities(states: list[Any], found: list[entities.Found], label_ids: list[int]) -> None:
    """Advance each state to its document's end, adding entities. Their offsets are in the batch."""
    starts = {start: label_ids[label] for start, _, label in found}
    ends, first = {end for _, end, _ in found}, 0
    for state in states:
        push, pop = state.push, state.pop
        for position in range(first, first + state.length):
            if position in starts:
                state.open_ent(starts[position])
            if position + 1 in ends:
                state.close_ent()
            push()
            pop()
        first += state.length
