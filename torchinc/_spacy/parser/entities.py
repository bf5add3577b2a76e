"""Greedy entity recognition, for all tokens at once.

A state depends only on its token and on where the open entity began. So every token is first scored
as if no entity were open, which is true wherever one can begin. Each beginning is a candidate, and
its next few tokens are scored as if it were still open, which is true up to its end. One pass from
the left then keeps the candidates that sequential decoding would have reached.

A token's "situation" is its presets and the next token's, as one int. It decides the valid moves.
"""

import math
from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy

from ...kernels import tuning
from .moves import IOB_BEGIN, IOB_INSIDE, Entity, Moves, allowed_entities, by_kind
from .network import MoveScorer

Found = tuple[int, int, int]  # An entity's start, end and label.

_OPEN, _STUCK = 0, -1  # Special values for an entity's end: not found yet, and no valid move.
# Plain ints: for a sentence, numpy takes longer to convert an enum's member than to compare.
_BEGIN, _OUT, _IN, _NEVER = map(int, (Entity.BEGIN, Entity.OUT, Entity.IN, Entity.NEVER))
_PRESETS = 2, 4, 2, 2  # How many values each of a token's presets counts as having.
_DOCUMENT_END = math.prod(_PRESETS)  # Stands for the presets of the token after the last.


class EntityTokens(NamedTuple):
    """The preset annotations of a batch's tokens, one document after another."""

    labels: numpy.ndarray  # Indices into `Moves.label_names`.
    iob: numpy.ndarray
    is_space: numpy.ndarray
    starts_sentence: numpy.ndarray
    document_ends: list[int]  # Each exclusive.


def find_entities(
    tokens: EntityTokens, moves: Moves, scorer: MoveScorer, host_scorer: MoveScorer
) -> list[Found]:
    """The entities, from the left. A blocked token is one with no label.

    `scorer` gets one call, for all tokens. The calls for the few that follow a beginning depend on
    each other, so they go to `host_scorer`, and a device never has to wait for them.
    """
    search = _EntitySearch(tokens, moves, host_scorer)
    starts, ends, labels = search.candidates(scorer)
    scored = 0
    for window in tuning.ENTITY_WINDOWS:
        (still_open,) = (ends == _OPEN).nonzero()
        for first in range(0, len(still_open), tuning.CANDIDATES_AT_ONCE):
            chunk = still_open[first : first + tuning.CANDIDATES_AT_ONCE]
            ends[chunk] = search.ends(starts[chunk], labels[chunk], scored, window)
        scored += window
    found, reached = [], 0
    for start, end, label in zip(starts.tolist(), ends.tolist(), labels.tolist()):
        if start < reached:
            continue
        reached = search.end_of(start, label, scored) if end == _OPEN else end
        if reached == _STUCK:  # spaCy skips the rest of the document.
            reached = tokens.document_ends[bisect(tokens.document_ends, start)]
        else:
            found.append((start, reached, label))
    return found


def kinds_of_move(entities: list[Found], tokens: int) -> Iterator[Entity]:
    """The moves that lead to what `find_entities` gave, in no order."""
    for start, end, label in entities:
        tokens -= end - start
        if end - start == 1:
            yield Entity.UNIT if label else Entity.BLOCK
        else:
            yield from (Entity.BEGIN, *[Entity.IN] * (end - start - 2), Entity.LAST)
    yield from [Entity.OUT] * tokens


def _situations(tokens: EntityTokens) -> numpy.ndarray:
    """Each token's row in the tables of `_allowed_by_situation`."""
    presets = tokens.labels, tokens.iob, tokens.is_space, tokens.starts_sentence
    own = numpy.ravel_multi_index(presets, _PRESETS, "clip")  # Any label counts as 1.
    following = numpy.empty_like(own)
    following[:-1] = own[1:]
    following[numpy.subtract(tokens.document_ends, 1)] = _DOCUMENT_END
    return following * _DOCUMENT_END + own


def _allowed_by_situation() -> list[numpy.ndarray]:
    """(situations, kinds): with no entity open, and with one."""
    following, own = numpy.divmod(numpy.arange((_DOCUMENT_END + 1) * _DOCUMENT_END), _DOCUMENT_END)
    has_label, iob, is_space, _ = numpy.unravel_index(own, _PRESETS)
    _, next_iob, _, next_starts = numpy.unravel_index(following % _DOCUMENT_END, _PRESETS)
    allowed = allowed_entities(
        iob=iob,
        next_iob=next_iob,
        has_label=has_label == 1,
        is_space=is_space == 1,
        is_last=following == _DOCUMENT_END,
        next_starts=next_starts == 1,
    )
    return [by_kind(each).copy() for each in allowed]


_WHEN_CLOSED, _WHEN_OPEN = _allowed_by_situation()


class _EntitySearch:
    def __init__(self, tokens: EntityTokens, moves: Moves, scorer: MoveScorer) -> None:
        self._tokens, self._moves, self._scorer = tokens, moves, scorer
        self._count, self._situations = len(tokens.iob), _situations(tokens)

    def candidates(self, scorer: MoveScorer) -> tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]:
        """The start, end and label for each token whose best move with no open entity isn't OUT."""
        tokens, moves = self._tokens, self._moves
        valid = _WHEN_CLOSED.take(self._situations, 0).take(moves.kinds, 1)
        if (preset := (tokens.iob == IOB_BEGIN).nonzero()[0]).size:
            valid[preset] &= tokens.labels[preset, None] == moves.labels
        ids = numpy.zeros((self._count, scorer.features), numpy.int64)
        ids[:, 0] = numpy.arange(1, self._count + 1)
        best, kinds = self._choose(scorer, ids, valid)
        (starts,) = (kinds != _OUT).nonzero()
        kinds, ends = kinds[starts], starts + 1
        ends[kinds == _BEGIN] = _OPEN
        ends[kinds == _NEVER] = _STUCK
        return starts, ends, moves.labels[best[starts]]

    def ends(
        self, starts: numpy.ndarray, labels: numpy.ndarray, scored: int, window: int
    ) -> numpy.ndarray:
        """Look for each entity's end in the next `window` tokens.

        scored: how many tokens after its start are already known to be inside it.
        """
        # No entity outlasts its document, so it doesn't matter what is scored beyond that.
        grid = starts[:, None] + numpy.arange(scored + 1, scored + window + 1)
        here = numpy.minimum(grid.ravel(), self._count - 1)
        first, label = starts.repeat(window), labels.repeat(window)
        tokens, moves = self._tokens, self._moves
        required = numpy.where(tokens.iob[here] == IOB_INSIDE, tokens.labels[here], label)
        allowed = _WHEN_OPEN.take(self._situations[here], 0)
        allowed[:, _IN] &= required == label
        valid = allowed.take(moves.kinds, 1) & (required[:, None] == moves.labels)
        _, kinds = self._choose(self._scorer, self._features(first + 1, here + 1), valid)
        kinds = kinds.reshape(grid.shape)
        stop = numpy.arange(len(starts)), (kinds != _IN).argmax(1)
        kinds, ends = kinds[stop], grid[stop] + 1
        ends[kinds == _IN] = _OPEN
        ends[kinds == _NEVER] = _STUCK
        return ends

    def end_of(self, start: int, label: int, scored: int) -> int:
        """The end of one long entity. Doubling the window keeps the work linear in its length."""
        end, starts, labels = _OPEN, numpy.array([start]), numpy.array([label])
        while end == _OPEN:
            window = min(2 * scored, tuning.MAX_ENTITY_WINDOW)
            end = int(self.ends(starts, labels, scored, window)[0])
            scored += window
        return end

    def _features(self, first: numpy.ndarray, here: numpy.ndarray) -> numpy.ndarray:
        """The token, and then either the entity's first and latest tokens, or its first five."""
        ids = numpy.empty((len(here), self._scorer.features), numpy.int64)
        ids[:, 0] = here
        if self._scorer.features == 3:
            ids[:, 1], ids[:, 2] = first, here - 1
        else:
            opening = first[:, None] + numpy.arange(5)
            ids[:, 1:] = numpy.where(opening < here[:, None], opening, 0)
        return ids

    def _choose(
        self, scorer: MoveScorer, ids: numpy.ndarray, valid: numpy.ndarray
    ) -> tuple[numpy.ndarray, numpy.ndarray]:
        """Each state's class and its kind, which is NEVER where no move is valid."""
        best = scorer.best_moves(ids, valid)
        kinds = self._moves.kinds.take(best)
        kinds[best < 0] = _NEVER
        return best, kinds
