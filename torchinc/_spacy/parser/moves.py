"""spaCy's two transition systems: what each class stands for, and when a kind of move is valid.

The tables are plain arrays. The rules use only operators, so they take numpy arrays or tensors.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy

Flags = Any  # A boolean for each token or state.

# spaCy's codes for a token's ENT_IOB. The others are 0, for unknown, and 2, for outside.
IOB_INSIDE, IOB_BEGIN = 1, 3


class Arc(IntEnum):
    """The kinds of move in the arc-eager system. A `subtok` arc has a rule of its own."""

    SHIFT = 0
    REDUCE = 1
    LEFT = 2
    RIGHT = 3
    BREAK = 4
    LEFT_SUBTOK = 5
    RIGHT_SUBTOK = 6


class Entity(IntEnum):
    """The kinds of move in the BILUO system."""

    BEGIN = 0
    UNIT = 1
    OUT = 2
    BLOCK = 3  # "U-", for a token that is preset as blocked from all entities.
    IN = 4
    LAST = 5
    NEVER = 6  # Any other move that lacks its label.


_KINDS = max(len(Arc), len(Entity))


class Moves(NamedTuple):
    """A transition system's classes, in the order of the model's scores."""

    kinds: numpy.ndarray  # (classes,) of `Arc` or `Entity`.
    labels: numpy.ndarray  # (classes,): indices into `label_names`.
    label_names: tuple[str, ...]  # The first is "", for no label.

    def valid(self, allowed: dict[Any, Flags]) -> numpy.ndarray:
        """(states, classes): which classes are valid, given the states that allow each kind."""
        return by_kind(allowed).take(self.kinds, axis=1)


def by_kind(allowed: dict[Any, Flags]) -> numpy.ndarray:
    """(states, kinds). Kinds that aren't given are invalid."""
    table = numpy.zeros((_KINDS, len(next(iter(allowed.values())))), bool)
    for kind, flags in allowed.items():
        table[kind] = flags
    return table.T


def truth_table(*names: str) -> dict[str, numpy.ndarray]:
    """A column for each flag and a row for each combination. Bit i of a row's index is flag i."""
    rows = numpy.arange(2 ** len(names))
    return {name: (rows >> bit & 1) == 1 for bit, name in enumerate(names)}


def _moves(names: tuple[str, ...], kind_of: Callable[[str, str], int]) -> Moves:
    letters, _, labels = zip(*(name.partition("-") for name in names))
    indices = {label: index for index, label in enumerate(dict.fromkeys(("", *labels)))}
    kinds = numpy.array(list(map(kind_of, letters, labels)))
    return Moves(kinds, numpy.array([indices[label] for label in labels]), tuple(indices))


def arc_moves(names: tuple[str, ...]) -> Moves:
    """From spaCy's names for the classes, such as "S" and "L-nsubj"."""

    def kind_of(letter: str, label: str) -> Arc:
        if label == "subtok" and letter in "LR":
            return Arc.LEFT_SUBTOK if letter == "L" else Arc.RIGHT_SUBTOK
        return Arc("SDLRB".index(letter))

    return _moves(names, kind_of)


def entity_moves(names: tuple[str, ...]) -> Moves:
    """From spaCy's names for the classes, such as "O" and "B-PERSON"."""
    labelled = {"B": Entity.BEGIN, "I": Entity.IN, "L": Entity.LAST, "U": Entity.UNIT}
    bare = {"O": Entity.OUT, "U": Entity.BLOCK}
    return _moves(
        names, lambda letter, label: (labelled if label else bare).get(letter, Entity.NEVER)
    )


def allowed_arcs(
    *,
    has_top: Flags,
    has_second: Flags,
    has_front: Flags,
    has_next: Flags,
    front_starts: Flags,
    front_cannot_start: Flags,
    front_was_unshifted: Flags,
    front_follows_top: Flags,
    next_may_start: Flags,
) -> dict[Arc, Flags]:
    """`top` and `second` are on the stack, and `front` and `next` in the buffer.

    front_starts: a sentence is known to start there, whether preset or predicted.
    front_cannot_start: it is preset that no sentence starts there.
    front_was_unshifted: it went back from the stack to the buffer, and has no new left child.
    next_may_start: it directly follows the front, and is not yet known to start a sentence or not.
    """
    arc = has_top & has_front & ~front_starts
    subtok = arc & front_follows_top
    return {
        Arc.SHIFT: ~has_top | (has_next & ~front_starts & ~front_was_unshifted),
        # Emptying the stack ends the sentence.
        Arc.REDUCE: has_top & (has_second | ~front_cannot_start),
        Arc.LEFT: arc,
        Arc.RIGHT: arc,
        Arc.BREAK: next_may_start,
        Arc.LEFT_SUBTOK: subtok,
        Arc.RIGHT_SUBTOK: subtok,
    }


def allowed_entities(
    *,
    iob: Any,
    next_iob: Any,
    has_label: Flags,
    is_space: Flags,
    is_last: Flags,
    next_starts: Flags,
) -> tuple[dict[Entity, Flags], dict[Entity, Flags]]:
    """What each token's preset annotations allow: with no entity open, and with one.

    Labels restrict these further. A move at a preset beginning must have the preset label. IN must
    have the open entity's label. Inside a preset entity, IN and LAST must have the preset label,
    and elsewhere LAST must have the open entity's.

    next_iob: 0 at the last token of a document.
    next_starts: a sentence is known to start at the next token.
    """
    begins, is_inside = iob == IOB_BEGIN, iob == IOB_INSIDE
    is_free, must_continue = ~(begins | is_inside), next_iob == IOB_INSIDE
    may_continue = is_free & ~(is_last | next_starts | (next_iob == IOB_BEGIN))
    may_end = ~must_continue
    closed = {
        Entity.BEGIN: (begins & must_continue) | (may_continue & ~is_space),
        Entity.UNIT: may_end & (begins | ~is_space),
        Entity.OUT: is_free,
        Entity.BLOCK: begins & ~has_label,
    }
    return closed, {Entity.IN: (is_inside & must_continue) | may_continue, Entity.LAST: may_end}
