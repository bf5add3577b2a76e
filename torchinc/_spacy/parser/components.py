"""The subclasses that spaCy's factories build under the hook."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, ClassVar

import numpy
from spacy import attrs, pipeline
from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.pipeline._parser_internals.ner import BiluoPushDown
from spacy.strings import get_string_id
from spacy.tokens import Doc
from spacy.util import minibatch

from ..._arrays.host import CPU
from ...kernels.memory import raising_memory_error
from ...kernels.modes import inference_mode
from ...model._graph import set_dropout_rate
from .. import patches
from . import arcs, checks, entities, step_models
from .moves import Moves, arc_moves, entity_moves
from .network import Network, Scorer

_MAX_SYSTEMS = 32
_CLASS_NAMES: dict[tuple[int, int, int], tuple[tuple[str, ...], Any]] = {}


class _BatchedSteps:
    """What the two components share. Like spaCy's, they have no attributes of their own."""

    __slots__ = ()
    _system: ClassVar[type]
    _feature_counts: ClassVar[tuple[int, int]]  # Without `extra_state_tokens`, and with.
    _read_moves: ClassVar[Callable[[tuple[str, ...]], Moves]]

    def _why_spacy_steps(self: Any) -> str | None:
        """Asked on each call, as a model can be edited at any time. The profile also asks."""
        if type(self) not in (DependencyParser, EntityRecognizer):
            return "it is a subclass"
        if self.cfg["beam_width"] != 1:
            return "it uses a beam"
        if type(self.moves) is not self._system:
            return "it has a transition system of its own"
        return patches.why_switched_off() or checks.why_unknown(
            self.model, self._feature_counts, self.moves.n_moves
        )

    def pipe(self: Any, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate documents, in order. spaCy would cut each batch in four, by length."""
        if self._why_spacy_steps() or checks.depends_on_batching(self.model.layers[0]):
            yield from super().pipe(docs, batch_size=batch_size)  # type: ignore[misc]
            return
        on_error = self.get_error_handler()
        for batch in minibatch(docs, batch_size):
            try:
                self.set_annotations(batch, self.predict(batch))
            except Exception as error:
                on_error(self.name, self, batch, error)
            else:
                yield from batch

    def update(
        self: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        """spaCy's greedy update, with one backward pass for all of its steps."""
        build = None if self._why_spacy_steps() else step_models.for_training
        with step_models.standing_in(self.model, build):
            return super().update(examples, drop=drop, sgd=sgd, losses=losses)  # type: ignore[misc]

    def _known_moves(self: Any) -> Moves | None:
        """None if spaCy has to predict."""
        if self._why_spacy_steps():
            return None
        # spaCy gives unseen classes the lowest score among all the states that it scores together.
        # Unless they come last, who wins a tie with that score depends on its batches.
        unseen, count = self.model.attrs["unseen_classes"], self.moves.n_moves
        if unseen and set(unseen) != set(range(count - len(unseen), count)):
            return None
        try:
            return type(self)._read_moves(_class_names(self.moves))
        except KeyError:  # A label that has an id but no string.
            return None

    def _encode(self: Any, docs: Sequence[Doc], drop: float) -> tuple[Network, int]:
        """The network for these documents, and how many of its classes have been seen."""
        set_dropout_rate(self.model, drop)
        seen = self.moves.n_moves - len(self.model.attrs["unseen_classes"])
        return step_models.encode(self.model, docs), seen


class EntityRecognizer(_BatchedSteps, pipeline.EntityRecognizer):
    """spaCy's entity recognizer, which scores all of a batch's tokens at once."""

    __slots__ = ()
    _system, _feature_counts, _read_moves = BiluoPushDown, (3, 6), entity_moves

    @raising_memory_error
    def greedy_parse(self, docs: Sequence[Doc], drop: float = 0.0) -> list[Any]:
        """A final state for each document."""
        presets = _attributes(docs, attrs.ENT_TYPE, attrs.ENT_IOB, attrs.IS_SPACE, attrs.SENT_START)
        if numpy.count_nonzero(presets[0]):
            self._ensure_labels_are_added(docs)
        moves = self._known_moves()
        if moves is None or not presets.size:
            return super().greedy_parse(docs, drop)
        label_ids = list(map(get_string_id, moves.label_names))
        tokens = entities.Tokens(
            labels=_places(presets[0], label_ids),
            iob=presets[1],
            is_space=presets[2] != 0,
            starts_sentence=presets[3] == 1,
            document_ends=numpy.array(list(accumulate(map(len, docs)))),
        )
        network, seen = self._encode(docs, drop)
        with inference_mode() if network.X.is_cpu else nullcontext():
            scorer = Scorer(network.on(network.X.device), seen)
            host_scorer = scorer if network.X.is_cpu else Scorer(network.on(CPU), seen)
            found = list(entities.find_entities(tokens, moves, scorer, host_scorer))
        states = self.moves.init_batch(docs)
        _record_entities(states, [(start, end, label_ids[label]) for start, end, label in found])
        return states


class DependencyParser(_BatchedSteps, pipeline.DependencyParser):
    """spaCy's parser, which moves a batch's sentences in step where that is faster."""

    __slots__ = ()
    _system, _feature_counts, _read_moves = ArcEager, (8, 13), arc_moves

    @raising_memory_error
    def greedy_parse(self, docs: Sequence[Doc], drop: float = 0.0) -> list[Any]:
        """A final state for each document."""
        lengths = list(map(len, docs))
        moves = self._known_moves() if arcs.is_worth_batching(lengths) else None
        if moves is None or not arcs.can_always_move(moves):
            return super().greedy_parse(docs, drop)
        starts, is_punct, is_space, is_lower = _attributes(
            docs, attrs.SENT_START, attrs.IS_PUNCT, attrs.IS_SPACE, attrs.IS_LOWER
        )
        ends = numpy.cumsum(lengths)
        tokens = arcs.Tokens(starts, (is_punct | is_space) != 0, is_lower != 0, ends)
        network, seen = self._encode(docs, drop)
        network = network.on(CPU)
        with inference_mode():
            histories = arcs.parse(tokens, moves, Scorer(network, seen))
        states, transition = self.moves.init_batch(docs), self.moves.transition
        for state, classes in zip(states, histories):
            for each in classes or ():
                transition(state, each)
        if rest := [i for i, classes in enumerate(histories) if classes is None]:
            spans = [(ends[i] - lengths[i], ends[i]) for i in rest]
            with step_models.standing_in(self.model, step_models.reusing(network, spans)):
                for i, state in zip(rest, super().greedy_parse([docs[i] for i in rest], drop)):
                    states[i] = state
        return states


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


def _places(ids: numpy.ndarray, known: list[int]) -> numpy.ndarray:
    """Where each string id stands among the known ones, of which the first is 0."""
    places = numpy.zeros(len(ids), numpy.int64)
    if (given := ids.nonzero()[0]).size:
        place_of = {each: place for place, each in enumerate(known)}
        places[given] = [place_of[each] for each in ids[given].view("uint64").tolist()]
    return places


def _record_entities(states: list[Any], found: list[tuple[int, int, int]]) -> None:
    """Take each state to the end of its document, through entities that are placed in the batch."""
    remaining, position = deque(found), 0
    for state in states:
        document_end = position + state.length
        while remaining and remaining[0][0] < document_end:
            start, end, label = remaining.popleft()
            _pass_over(state, start - position)
            state.open_ent(label)
            _pass_over(state, end - 1 - start)
            state.close_ent()
            position = end - 1
        _pass_over(state, document_end - position)
        position = document_end


def _pass_over(state: Any, tokens: int) -> None:
    push, pop = state.push, state.pop
    for _ in range(tokens):
        push()
        pop()
