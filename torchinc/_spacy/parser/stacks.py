"""Many arc-eager states, each over its own run of tokens, that all take a move at once.

Tokens are numbered from 1 across the runs, and 0 stands for none. Each has a row of fields, and
the stacks and buffers are lists that are linked through those rows. A move reads and writes only
the rows of four tokens, the state's window. It copies some of their fields to others, so one
gather takes any mixture of moves.
"""

from itertools import product

import numpy

from .moves import Arc, Moves, allowed_arcs, by_kind, truth_table

_SLOTS = "second", "top", "front", "next"  # The last two on the stack, the first two in the buffer.
_FIELDS = (
    "id",
    "link",  # The token after it in the buffer, or below it on the stack.
    "left",  # Its latest child on either side.
    "right",
    "sibling",  # The child that its head had on that side before it.
    *("exists", "zero", "has_head", "has_left", "was_unshifted", "was_broken"),
    *("starts", "cannot_start", "is_limit"),
)
_ID, _SIBLING = map(_FIELDS.index, ("id", "sibling"))
_WINDOW = [f"{slot}.{field}" for slot, field in product(_SLOTS, _FIELDS)]

# Each move: the tokens of the next window, and the fields that it sets with their sources.
_PUSH = "top.id", "front.id", "next.id", "next.link"
_POP = "second.link", "second.id", "front.id", "next.id"
_LEFT_ARC = {
    "front.left": "top.id",
    "front.has_left": "front.exists",
    "front.was_unshifted": "front.zero",
    "top.sibling": "front.left",
    "top.has_head": "top.exists",
}
_RIGHT_ARC = {
    "top.right": "front.id",
    "front.sibling": "top.right",
    "front.has_head": "front.exists",
}
_UNSHIFT = {"top.link": "front.id", "top.was_unshifted": "top.exists"}
_BREAK = {"next.starts": "next.exists", "next.was_broken": "next.exists"}


def _move(kind: Arc, has_head: bool, has_second: bool) -> tuple[tuple[str, ...], dict[str, str]]:
    if kind == Arc.SHIFT:
        return _PUSH, {"front.link": "top.id"}
    if kind in (Arc.RIGHT, Arc.RIGHT_SUBTOK):
        return _PUSH, {"front.link": "top.id", **_RIGHT_ARC}
    if kind in (Arc.LEFT, Arc.LEFT_SUBTOK):  # It replaces any head, which is the token below.
        return _POP, {**_LEFT_ARC, **({"second.right": "top.sibling"} if has_head else {})}
    if kind == Arc.BREAK:
        return tuple(f"{slot}.id" for slot in _SLOTS), _BREAK
    if has_second and not has_head:  # It isn't its sentence's root, and goes back to the buffer.
        return ("second.link", "second.id", "top.id", "front.id"), _UNSHIFT
    return _POP, {}


def _columns(*names: str) -> numpy.ndarray:
    return numpy.array(list(map(_WINDOW.index, names)))


# (kinds * 4, window + slots): where each field of the window comes from, and each next token.
_SOURCES = numpy.array(
    [
        _columns(*(writes.get(name, name) for name in _WINDOW), *slots)
        for kind, has_second, has_head in product(Arc, (False, True), (False, True))
        for slots, writes in [_move(kind, has_head, has_second)]
    ]
)

_CONTEXT = "front.id", "next.id", "top.id", "second.id", "second.link"
_EXTRA = "top.left", "top.right", "front.left", "top.right"
_FEATURES = {
    8: _columns(*_CONTEXT, "front.left", "top.left", "top.right"),
    13: _columns(*_CONTEXT, *_EXTRA, "second.left", "second.left", "second.right", "second.right"),
}
_BY_SIBLING = [8, 10, 12]  # Those of the 13 that stand for their token's sibling.

# A state's situation has a bit for each of these. The first two select among a kind's moves.
_FLAGS = (
    *("top.has_head", "second.exists", "top.exists", "front.exists", "next.exists"),
    *("front.starts", "front.cannot_start", "front.was_unshifted", "front.has_left"),
    *("front.is_limit", "next.starts", "next.cannot_start", "next.was_broken"),
)
_ADJACENT = "front follows top", "next follows front"  # And then one for each of these.
_DISTANCES = numpy.array([[0, 0], [-1, 0], [1, -1], [0, 1]], numpy.int32)  # From the slots' ids.
_FLAG_BITS = numpy.zeros(len(_WINDOW), numpy.int32)
_FLAG_BITS[_columns(*_FLAGS)] = 1 << numpy.arange(len(_FLAGS))
_ADJACENT_BITS = 1 << numpy.arange(len(_FLAGS), len(_FLAGS) + 2, dtype=numpy.int32)


def _by_situation() -> tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]:
    """A bit for each kind of move that it allows, and whether it is at a start and at a limit."""
    flags = truth_table(*_FLAGS, *_ADJACENT)
    is_settled = flags["next.starts"] | flags["next.cannot_start"]
    allowed = allowed_arcs(
        **{f"has_{slot}": flags[f"{slot}.exists"] for slot in _SLOTS},
        front_starts=flags["front.starts"],
        front_cannot_start=flags["front.cannot_start"],
        front_was_unshifted=flags["front.was_unshifted"],
        front_follows_top=flags["front follows top"],
        next_may_start=flags["next follows front"] & ~is_settled,
    )
    kinds = numpy.packbits(by_kind(allowed), axis=1, bitorder="little")[:, 0].astype(numpy.intp)
    traces = "top.exists", "front.has_left", "front.was_unshifted", "next.was_broken"
    return kinds, ~numpy.any([flags[name] for name in traces], axis=0), flags["front.is_limit"]


_ALLOWED, _IS_START, _IS_LIMIT = _by_situation()


class Stacks:
    def __init__(
        self, moves: Moves, lengths: numpy.ndarray, starts: numpy.ndarray, limits: numpy.ndarray
    ) -> None:
        """starts: for each token from 0 on, 1 or -1 where it is preset whether a sentence does.

        limits: the tokens at which states have to stop.
        """
        self._rows = numpy.zeros((len(starts), len(_FIELDS)), numpy.int32)
        field, lasts = dict(zip(_FIELDS, self._rows.T)), lengths.cumsum()
        field["id"][:], field["exists"][1:] = numpy.arange(len(starts)), 1
        field["link"][1:] = field["id"][1:] + 1
        field["link"][lasts], field["is_limit"][limits] = 0, 1
        field["starts"][:], field["cannot_start"][:] = starts == 1, starts == -1

        self._valid = (numpy.arange(2 ** len(Arc))[:, None] >> moves.kinds & 1).astype(bool)
        self._first_move = 4 * moves.kinds
        # Written out, as broadcasting along so short an axis takes three times as long.
        offsets = numpy.arange(0, len(lengths) * len(_WINDOW), len(_WINDOW))
        self._offsets = offsets[:, None].repeat(_SOURCES.shape[1], 1)
        slots = numpy.zeros((len(lengths), len(_SLOTS)), numpy.int32)
        slots[:, 2] = lasts - lengths + 1
        slots[:, 3] = field["link"][slots[:, 2]]
        self._look_at(slots)

    def _look_at(self, slots: numpy.ndarray) -> None:
        self._window = self._rows.take(slots, 0).reshape(len(slots), len(_WINDOW))
        is_adjacent = slots.dot(_DISTANCES) == 1
        self._situations = self._window.dot(_FLAG_BITS) + is_adjacent.dot(_ADJACENT_BITS)

    def describe(self, features: int) -> tuple[numpy.ndarray, numpy.ndarray]:
        """The tokens that each state is scored on, and which classes are valid in it."""
        ids = self._window.take(_FEATURES[features], 1)
        if features == 13:
            ids[:, _BY_SIBLING] = self._rows[ids[:, _BY_SIBLING], _SIBLING]
        return ids, self._valid.take(_ALLOWED.take(self._situations), 0)

    def advance(self, classes: numpy.ndarray) -> None:
        """Take a valid move in each state."""
        window = self._window
        sources = _SOURCES.take(self._first_move.take(classes) + (self._situations & 3), 0)
        sources += self._offsets[: len(window)]
        moved = window.take(sources)
        rows = moved[:, : len(_WINDOW)].reshape(len(window), len(_SLOTS), len(_FIELDS))
        self._rows[rows[:, :, _ID]] = rows
        self._look_at(moved[:, len(_WINDOW) :])

    def at_sentence_start(self) -> tuple[list[int], list[int]]:
        """The states that equal an initial one at their position, and their buffers' fronts."""
        (states,) = _IS_START.take(self._situations).nonzero()
        return states.tolist(), self._window[:, _FEATURES[8][0]].take(states).tolist()

    def at_limit(self) -> numpy.ndarray:
        """(states,)"""
        return _IS_LIMIT.take(self._situations)

    def keep(self, states: numpy.ndarray) -> None:
        self._window, self._situations = self._window.take(states, 0), self._situations.take(states)
