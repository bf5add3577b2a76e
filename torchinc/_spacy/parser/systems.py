"""What is read from a transition system, and kept until it has other classes."""

from collections.abc import Callable
from typing import Any, TypeVar

from spacy.pipeline._parser_internals.arc_eager import ArcEager
from spacy.strings import get_string_id

from .moves import Moves, arc_moves, entity_moves

_MAX_SYSTEMS = 32
_Found = TypeVar("_Found")


def _kept(read: Callable[[Any], _Found]) -> Callable[[Any], _Found]:
    """Adding a class changes `n_moves`, and replacing them all makes new `labels`."""
    kept: dict[tuple[int, int, int], tuple[_Found, Any]] = {}

    def find(system: Any) -> _Found:
        key = id(system), id(system.labels), system.n_moves
        if (found := kept.get(key)) is None:
            if len(kept) >= _MAX_SYSTEMS:
                kept.clear()
            found = kept[key] = read(system), system.labels  # Held, so that its id isn't reused.
        return found[0]

    return find


@_kept
def moves_of(system: Any) -> Moves:
    names = tuple(map(system.get_class_name, range(system.n_moves)))
    return arc_moves(names) if isinstance(system, ArcEager) else entity_moves(names)


@_kept
def ids_of_labels(system: Any) -> list[int]:
    """The string id of each of its moves' `label_names`."""
    return list(map(get_string_id, moves_of(system).label_names))


@_kept
def labels_at_risk(system: Any) -> list[str]:
    """Those whose strings a vocab might lose. The caller empties the list once it can't.

    `add_action` also takes a string's id. Such a label is left out.
    """
    return [label for label in set().union(*system.labels.values()) if isinstance(label, str)]
