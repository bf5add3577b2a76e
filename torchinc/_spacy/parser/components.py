"""The subclasses that spaCy's factories build under the hook."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy
import spacy
from spacy import attrs, pipeline
from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from spacy.strings import get_string_id
from spacy.tokens import Doc
from spacy.util import minibatch

from ..._arrays.host import CPU
from ...kernels.memory import raising_memory_error
from ...kernels.modes import inference_mode
from ...model._tree import set_dropout_rate
from .. import patches
from . import arcs, batching, checks, entities, step_models
from .fixes import HANDLER, WithErrorHandler, WithPermanentLabels
from .moves import Moves, arc_moves, entity_moves
from .network import EncodedBatch, MoveScorer, NotFinite
from .probe import Probe

_MAX_SYSTEMS = 32
_CLASS_NAMES: dict[tuple[int, int, int], tuple[tuple[str, ...], Any]] = {}


class _Decoded(NamedTuple):
    states: list[Any]  # A final one for each document.
    kinds: Iterator[int]  # Of the moves that were taken. Only the probe reads them.


class _BatchedSteps(WithErrorHandler, WithPermanentLabels):
    """What the two components share. Like spaCy's, they have no `__dict__`."""

    __slots__ = ()
    _system: ClassVar[type]
    _feature_counts: ClassVar[tuple[int, int]]  # Without `extra_state_tokens`, and with.
    _read_moves: ClassVar[Callable[[tuple[str, ...]], Moves]]

    def _reason_to_use_spacy_steps(self: Any) -> str | None:
        """None if the batched steps can run. Not cached, as a model can be edited at any time."""
        if type(self) not in (DependencyParser, EntityRecognizer):
            return "it is a subclass"
        if reason := patches.why_switched_off() or why_release_differs():
            return reason
        if self.cfg["beam_width"] != 1:
            return "it uses a beam"
        if type(self.moves) is not self._system:
            return "it has a transition system of its own"
        return checks.why_unsupported(self.model, self._feature_counts, self.moves.n_moves)

    def pipe(self: Any, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate documents, in order. spaCy splits each batch in four by length, which is slower.

        Batches are split as in spaCy only where the annotations might depend on it.
        """
        for batch in minibatch(docs, batch_size):
            if self._supported_moves() is None or not batching.allows_any_batch(self.model):
                yield from super().pipe(batch, batch_size=batch_size)  # type: ignore[misc]
                continue
            try:
                self.set_annotations(batch, self.predict(batch))
            except Exception as error:
                self.get_error_handler()(self.name, self, batch, error)
            else:
                yield from batch

    @raising_memory_error
    def greedy_parse(self, docs: Sequence[Doc], drop: float = 0.0) -> list[Any]:
        """A final state for each document."""
        with suppress(NotFinite):
            if decoded := self._decode(docs, drop):
                return decoded.states
        return super().greedy_parse(docs, drop)  # type: ignore[misc]

    def _decode(self, docs: Sequence[Doc], drop: float) -> _Decoded | None:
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
        if self._reason_to_use_spacy_steps():
            return None
        # spaCy gives unseen classes the lowest score among all the states that it scores together.
        # Unless they come last, which class wins a tie with that score depends on its batches.
        unseen, count = self.model.attrs["unseen_classes"], self.moves.n_moves
        if unseen and set(unseen) != set(range(count - len(unseen), count)):
            return None
        self._restore_labels()
        try:
            return type(self)._read_moves(_class_names(self.moves))
        except KeyError:  # A label that has an id but no string.
            return None

    def _encode(self: Any, docs: Sequence[Doc], drop: float) -> tuple[EncodedBatch, int]:
        """The encoded documents, and the number of classes that training has not seen."""
        set_dropout_rate(self.model, drop)
        unseen_count = len(self.model.attrs["unseen_classes"])
        return step_models.encode(self.model, docs), unseen_count


class EntityRecognizer(_BatchedSteps, pipeline.EntityRecognizer):
    """spaCy's entity recognizer, which scores all of a batch's tokens at once."""

    __slots__ = (HANDLER,)
    _system, _feature_counts, _read_moves = BiluoPushDown, (3, 6), entity_moves

    def _decode(self, docs: Sequence[Doc], drop: float) -> _Decoded | None:
        presets = _attributes(docs, attrs.ENT_TYPE, attrs.ENT_IOB, attrs.IS_SPACE, attrs.SENT_START)
        if numpy.count_nonzero(presets[0]) and not self._reason_to_use_spacy_steps():
            self._ensure_labels_are_added(docs)
        moves = self._supported_moves()
        if moves is None or not presets.size:
            return None
        label_ids = list(map(get_string_id, moves.label_names))
        tokens = entities.EntityTokens(
            labels=_indices(presets[0], label_ids),
            iob=presets[1],
            is_space=presets[2] != 0,
            starts_sentence=presets[3] == 1,
            document_ends=numpy.array(list(accumulate(map(len, docs)))),
        )
        encoded, unseen_count = self._encode(docs, drop)
        with inference_mode() if encoded.X.is_cpu else nullcontext():
            scorer = MoveScorer(encoded.to(encoded.X.device), unseen_count)
            host_scorer = scorer if encoded.X.is_cpu else MoveScorer(encoded.to(CPU), unseen_count)
            found = list(entities.find_entities(tokens, moves, scorer, host_scorer))
        states = self.moves.init_batch(docs)
        _record_entities(states, [(start, end, label_ids[label]) for start, end, label in found])
        return _Decoded(states, entities.kinds_of_move(found, len(tokens.iob)))


class DependencyParser(_BatchedSteps, pipeline.DependencyParser):
    """spaCy's parser, which parses a batch's sentences in parallel where that is faster."""

    __slots__ = (HANDLER,)
    _system, _feature_counts, _read_moves = ArcEager, (8, 13), arc_moves

    def _decode(self, docs: Sequence[Doc], drop: float) -> _Decoded | None:
        lengths = list(map(len, docs))
        moves = self._supported_moves() if arcs.is_worth_batching(lengths) else None
        if moves is None or not arcs.can_always_move(moves):
            return None
        starts, is_punct, is_space, is_lower = _attributes(
            docs, attrs.SENT_START, attrs.IS_PUNCT, attrs.IS_SPACE, attrs.IS_LOWER
        )
        ends = numpy.cumsum(lengths)
        tokens = arcs.ParserTokens(starts, (is_punct | is_space) != 0, is_lower != 0, ends)
        encoded, unseen_count = self._encode(docs, drop)
        encoded = encoded.to(CPU)
        with inference_mode():
            histories = arcs.parse(tokens, moves, MoveScorer(encoded, unseen_count))
        states, transition = self.moves.init_batch(docs), self.moves.transition
        for state, classes in zip(states, histories):
            for each in classes or ():
                transition(state, each)
        if rest := [i for i, classes in enumerate(histories) if classes is None]:
            spans = [(ends[i] - lengths[i], ends[i]) for i in rest]
            parser = step_models.with_forward(self, step_models.from_encoded(encoded, spans))
            finished = pipeline.DependencyParser.greedy_parse(parser, [docs[i] for i in rest], drop)
            for i, state in zip(rest, finished):
                states[i] = state
        kinds = (moves.kinds[each] for classes in histories for each in classes or ())
        return _Decoded(states, kinds)


_PROBE = Probe({"parser": DependencyParser, "ner": EntityRecognizer})


def why_release_differs() -> str | None:
    """Why this release of spaCy may not have our rules. An unknown one is probed, once."""
    return None if patches.is_known(spacy.__version__) else _PROBE.why_not_trusted()


def _class_names(system: Any) -> tuple[str, ...]:
    """Cached. Adding a class changes `n_moves`, and replacing them all makes new `labels`."""
    key = id(system), id(system.labels), system.n_moves
    if (found := _CLASS_NAMES.get(key)) is None:
        if len(_CLASS_NAMES) >= _MAX_SYSTEMS:
            _CLASS_NAMES.clear()
        names = tuple(map(system.get_class_name, range(system.n_moves)))
        found = _CLASS_NAMES[key] = names, system.labels  # Held, so that its id isn't used again.
    return found[0]


def _attributes(docs: Sequence[Doc], *ids: int) -> numpy.ndarray:
    """(attributes, tokens), as int64."""
    arrays = [doc.to_array(list(ids)).reshape(-1, len(ids)) for doc in docs]
    return numpy.concatenate(arrays or [numpy.empty((0, len(ids)), "uint64")]).view("int64").T


def _indices(ids: numpy.ndarray, known: list[int]) -> numpy.ndarray:
    """The index of each string id in `known`, whose first item is the id 0."""
    indices = numpy.zeros(len(ids), numpy.int64)
    if (given := ids.nonzero()[0]).size:
        index_of = {each: index for index, each in enumerate(known)}
        indices[given] = [index_of[each] for each in ids[given].view("uint64").tolist()]
    return indices


def _record_entities(states: list[Any], found: list[tuple[int, int, int]]) -> None:
    """Advance each state to its document's end, adding entities. Their offsets are in the batch."""
    remaining, position = deque(found), 0
    for state in states:
        document_end = position + state.length
        while remaining and remaining[0][0] < document_end:
            start, end, label = remaining.popleft()
            _skip_tokens(state, start - position)
            state.open_ent(label)
            _skip_tokens(state, end - 1 - start)
            state.close_ent()
            position = end - 1
        _skip_tokens(state, document_end - position)
        position = document_end


def _skip_tokens(state: Any, tokens: int) -> None:
    push, pop = state.push, state.pop
    for _ in range(tokens):
        push()
        pop()
