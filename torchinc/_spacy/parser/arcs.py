"""Greedy arc-eager parsing, with all of a batch's sentences in step.

Between two sentences the parser's stack is empty, and its next moves depend only on where it is. So
a document needn't be parsed from the left. Parses set out together from every document's start and
from a guess every few dozen tokens, and each goes on until it comes to a sentence that another has
begun. Following the sentences from a document's start then gives just the moves of a step-by-step
run. A wrong guess yields a sentence that nothing leads to, and costs only time.
"""

from typing import NamedTuple

import numpy

from ...kernels import tuning
from .moves import Arc, Moves
from .network import MoveScorer
from .stacks import Stacks


class Tokens(NamedTuple):
    """A batch's tokens, one document after another."""

    sentence_starts: numpy.ndarray  # Preset as 1 for yes and -1 for no, or 0.
    is_separator: numpy.ndarray  # Punctuation or whitespace.
    is_lower: numpy.ndarray
    document_ends: numpy.ndarray  # (documents,), each exclusive.


def is_worth_batching(lengths: list[int]) -> bool:
    """For documents of these lengths. Otherwise spaCy's steps are faster."""
    longest_parse = min(max(lengths, default=0), tuning.OVERRUN_TOKENS)
    return sum(lengths) > tuning.STATES_TO_BREAK_EVEN * (longest_parse + 1)


def can_always_move(moves: Moves) -> bool:
    """Whether each state has a valid class, as it has unless the moves were picked by hand."""
    kinds = set(moves.kinds.tolist())
    return {Arc.SHIFT, Arc.REDUCE} <= kinds and not kinds.isdisjoint({Arc.LEFT, Arc.RIGHT})


def parse(tokens: Tokens, moves: Moves, scorer: MoveScorer) -> list[list[int] | None]:
    """Each document's classes in order, or None if a sentence is too long to be worth the wait."""
    ends = tokens.document_ends
    starts = numpy.append(0, ends[:-1])
    documents = list(zip(starts.tolist(), ends.tolist()))
    sentences = _Sentences(tokens, moves, scorer)

    firsts, overrun = numpy.union1d(starts[starts < ends], _guesses(tokens)), tuning.OVERRUN_TOKENS
    sentences.parse_from(firsts, numpy.append(firsts[1:], ends[-1]) + overrun)
    while True:
        paths = [sentences.path(start, end) for start, end in documents]
        left_over = sum(end - start for (start, end), path in zip(documents, paths) if path is None)
        firsts, overrun = sentences.unfinished(starts), 4 * overrun
        # The rounds grow geometrically, so together they cost less than spaCy would for the rest.
        cost = overrun * max(len(firsts), 2 * tuning.STATES_TO_BREAK_EVEN)
        if left_over <= cost or sentences.seldom_end():
            return [None if path is None else sentences.classes_along(path) for path in paths]
        sentences.parse_from(firsts, firsts + overrun)


def _guesses(tokens: Tokens) -> numpy.ndarray:
    """The likeliest start of a sentence in each block of tokens that may have one."""
    count = len(tokens.sentence_starts)
    follows_separator = numpy.append(False, tokens.is_separator[:-1]) & ~tokens.is_separator
    promise = numpy.zeros(count + -count % tuning.TOKENS_PER_GUESS, numpy.int8)
    promise[:count] = 1 + follows_separator + (follows_separator & ~tokens.is_lower)
    promise[:count][tokens.sentence_starts == -1] = 0
    promise[:count][tokens.sentence_starts == 1] = 4
    best = promise.reshape(-1, tuning.TOKENS_PER_GUESS).argmax(1)
    best += numpy.arange(0, count, tuning.TOKENS_PER_GUESS)
    return best[promise[best] > 0]


class _Sentences:
    """The sentences found so far, each by the position in the batch at which it starts."""

    def __init__(self, tokens: Tokens, moves: Moves, scorer: MoveScorer) -> None:
        self._tokens, self._moves, self._scorer = tokens, moves, scorer
        self._kinds = moves.kinds.copy()
        self._kinds[moves.kinds == Arc.LEFT_SUBTOK] = Arc.LEFT
        self._kinds[moves.kinds == Arc.RIGHT_SUBTOK] = Arc.RIGHT
        self._begun = set(tokens.document_ends.tolist())
        self._parses = 0
        self._ends: dict[int, int] = {}
        self._classes: dict[int, list[int]] = {}

    def path(self, start: int, end: int) -> list[int] | None:
        """The sentences that lead from a document's start to its end, if they are all known."""
        path = []
        while start in self._ends and start < end:
            path.append(start)
            start = self._ends[start]
        return path if start == end else None

    def classes_along(self, path: list[int]) -> list[int]:
        return [each for start in path for each in self._classes[start]]

    def unfinished(self, document_starts: numpy.ndarray) -> numpy.ndarray:
        """The sentences that were cut short, other than mere guesses."""
        reached = {*document_starts.tolist(), *self._ends.values()}
        reached.discard(len(self._tokens.sentence_starts))
        return numpy.array(sorted(reached - self._ends.keys()), numpy.int64)

    def seldom_end(self) -> bool:
        return len(self._ends) < tuning.MIN_SHARE_OF_PARSES_ENDED * self._parses

    def parse_from(self, firsts: numpy.ndarray, limits: numpy.ndarray) -> None:
        """Set out from each of `firsts`, and give up on coming to its limit."""
        document_ends = self._tokens.document_ends
        ends = document_ends[document_ends.searchsorted(firsts, "right")]
        lengths = numpy.minimum(limits, ends) - firsts
        # The parses overlap, so each has a copy of its tokens. This numbers the originals from 1.
        lasts = lengths.cumsum()
        originals = numpy.arange(lasts[-1] + 1)
        originals[1:] += (firsts - (lasts - lengths)).repeat(lengths)
        stacks = Stacks(lengths, numpy.append(0, self._tokens.sentence_starts)[originals])
        # A state can't be scored without the token after its front.
        is_at_limit = numpy.zeros(len(originals), bool)
        is_at_limit[lasts[limits < ends]] = True

        self._begun.update(firsts.tolist())
        self._parses += len(firsts)
        current, steps = firsts.copy(), list[tuple[numpy.ndarray, numpy.ndarray]]()
        while len(current):
            if len(steps) >= tuning.STEPS_BEFORE_GIVING_UP and self.seldom_end():
                break
            ids, allowed = stacks.describe(self._scorer.features)
            classes = self._scorer.best_moves(originals[ids], self._moves.valid(allowed))
            steps.append((current.copy(), classes))
            stacks.advance(self._kinds[classes])
            stops = is_at_limit[stacks.front]
            for state in stacks.without_history().tolist():
                front = stacks.front[state]
                position = int(originals[front] - 1 if front else ends[state])
                self._ends[int(current[state])], current[state] = position, position
                stops[state] |= position in self._begun
                self._begun.add(position)
            if stops.any():
                going = (~stops).nonzero()[0]
                stacks.keep(going)
                current, ends = current[going], ends[going]
        self._file(*map(numpy.concatenate, zip(*steps)))

    def _file(self, sentences: numpy.ndarray, classes: numpy.ndarray) -> None:
        """Sort the classes of all steps by sentence, in place of any from an earlier attempt."""
        order = sentences.argsort(kind="stable")
        starts, firsts = numpy.unique(sentences[order], return_index=True)
        in_order, bounds = classes[order].tolist(), [*firsts.tolist(), len(order)]
        self._classes.update(
            (start, in_order[first:last])
            for start, first, last in zip(starts.tolist(), bounds, bounds[1:])
        )
