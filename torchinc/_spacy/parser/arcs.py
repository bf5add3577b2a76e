"""Greedy arc-eager parsing of all of a batch's sentences in parallel.

Between two sentences the parser's stack is empty, and its next moves depend only on where it is. So
a document needn't be parsed from the left. One parse begins at each document's start, and one at a
guessed sentence start every few dozen tokens. Each stops when it reaches a sentence that another
has begun. Following the sentences from a document's start then gives exactly the moves of a
sequential parse. A wrong guess gives a sentence that is never reached, and costs only time.
"""

from typing import NamedTuple

import numpy

from ...kernels import tuning
from .moves import Arc, Moves
from .network import MoveScorer
from .stacks import Stacks


class ParserTokens(NamedTuple):
    """A batch's tokens, one document after another."""

    sentence_starts: numpy.ndarray  # Preset as 1 for yes and -1 for no, or 0.
    is_separator: numpy.ndarray  # Punctuation or whitespace.
    is_lower: numpy.ndarray
    document_ends: numpy.ndarray  # (documents,), each exclusive.


def is_worth_batching(lengths: list[int]) -> bool:
    """Whether the batched steps are faster than spaCy's, for documents of these lengths."""
    longest_parse = min(max(lengths), 2 * tuning.TOKENS_PER_GUESS)
    return sum(lengths) > tuning.STATES_TO_BREAK_EVEN * (longest_parse + 1)


def can_always_move(moves: Moves) -> bool:
    """Whether every state has a valid class. Only a custom set of moves can lack one."""
    kinds = set(moves.kinds.tolist())
    return {Arc.SHIFT, Arc.REDUCE} <= kinds and not kinds.isdisjoint({Arc.LEFT, Arc.RIGHT})


def parse(tokens: ParserTokens, moves: Moves, scorer: MoveScorer) -> list[list[int] | None]:
    """Each document's classes in order, or None if it has a sentence too long for batching."""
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
        if left_over <= cost or sentences.few_have_ended():
            return [None if path is None else sentences.classes_along(path) for path in paths]
        sentences.parse_from(firsts, firsts + overrun)


def _guesses(tokens: ParserTokens) -> numpy.ndarray:
    """The likeliest start of a sentence in each block of tokens that may have one."""
    count = len(tokens.sentence_starts)
    follows_separator = numpy.append(False, tokens.is_separator[:-1]) & ~tokens.is_separator
    priority = numpy.zeros(count + -count % tuning.TOKENS_PER_GUESS, numpy.int8)
    priority[:count] = 1 + follows_separator + (follows_separator & ~tokens.is_lower)
    priority[:count][tokens.sentence_starts == -1] = 0
    priority[:count][tokens.sentence_starts == 1] = 4
    best = priority.reshape(-1, tuning.TOKENS_PER_GUESS).argmax(1)
    best += numpy.arange(0, count, tuning.TOKENS_PER_GUESS)
    return best[priority[best] > 0]


class _Sentences:
    """The sentences found so far, each by the position in the batch at which it starts."""

    def __init__(self, tokens: ParserTokens, moves: Moves, scorer: MoveScorer) -> None:
        self._tokens, self._moves, self._scorer = tokens, moves, scorer
        self._started = set(tokens.document_ends.tolist())
        self._parse_count = 0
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
        """The starts of sentences that were reached, not just guessed, but not finished."""
        reached = {*document_starts.tolist(), *self._ends.values()}
        reached.discard(len(self._tokens.sentence_starts))
        return numpy.array(sorted(reached - self._ends.keys()), numpy.int64)

    def few_have_ended(self) -> bool:
        return len(self._ends) < tuning.MIN_SHARE_OF_PARSES_ENDED * self._parse_count

    def parse_from(self, firsts: numpy.ndarray, limits: numpy.ndarray) -> None:
        """Begin a parse at each position in `firsts`, and stop it at its limit at the latest."""
        document_ends = self._tokens.document_ends
        ends = document_ends[document_ends.searchsorted(firsts, "right")]
        lengths = numpy.minimum(limits, ends) - firsts
        # The parses overlap, so each has a copy of its tokens. Map the copies to the batch's ids.
        lasts = lengths.cumsum()
        source_ids = numpy.arange(lasts[-1] + 1)
        source_ids[1:] += (firsts - (lasts - lengths)).repeat(lengths)
        presets = numpy.append(0, self._tokens.sentence_starts)[source_ids]
        # Stop one token early, as scoring a state needs the second token of its buffer.
        stacks = Stacks(self._moves, lengths, presets, lasts[limits < ends])

        self._started.update(firsts.tolist())
        self._parse_count += len(firsts)
        current, steps = firsts.copy(), list[tuple[numpy.ndarray, numpy.ndarray]]()
        while len(current):
            if len(steps) >= tuning.STEPS_BEFORE_GIVING_UP and self.few_have_ended():
                break
            ids, valid = stacks.describe(self._scorer.features)
            classes = self._scorer.best_moves(source_ids.take(ids), valid)
            steps.append((current.copy(), classes))
            stacks.advance(classes)
            stops = stacks.at_limit()
            for state, front in zip(*stacks.at_sentence_start()):
                position = int(source_ids[front] - 1 if front else ends[state])
                self._ends[int(current[state])], current[state] = position, position
                stops[state] |= position in self._started
                self._started.add(position)
            if numpy.count_nonzero(stops):
                (running,) = (~stops).nonzero()
                stacks.keep(running)
                current, ends = current[running], ends[running]
        self._store_by_sentence(*map(numpy.concatenate, zip(*steps)))

    def _store_by_sentence(self, sentences: numpy.ndarray, classes: numpy.ndarray) -> None:
        """Group the classes of all steps by sentence, replacing any from an earlier round."""
        order = sentences.argsort(kind="stable")
        starts, firsts = numpy.unique(sentences[order], return_index=True)
        in_order, bounds = classes[order].tolist(), [*firsts.tolist(), len(order)]
        self._classes.update(
            (start, in_order[first:last])
            for start, first, last in zip(starts.tolist(), bounds, bounds[1:])
        )
