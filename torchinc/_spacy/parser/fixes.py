"""Fixes for two bugs in spaCy's parser and entity recognizer."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any

from spacy.strings import StringStore

from .systems import labels_at_risk

HANDLER = "error_handler"


class WithErrorHandler:
    """`set_error_handler` sets an attribute that spaCy's compiled classes have no slot for.

    A subclass lists `HANDLER` among its slots. This mixin keeps the handler in pickles and copies.
    It appends it to spaCy's state, where spaCy's own classes ignore it.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple:
        reduced: Any = super().__reduce__()
        if not hasattr(self, HANDLER):
            return reduced
        build, arguments, state = reduced
        # Cython takes the first extra item for a `__dict__`, and needs none if that is empty.
        return build, arguments, (*state, {}, {HANDLER: getattr(self, HANDLER)})

    def __setstate__(self, state: tuple) -> None:
        if isinstance(state[-1], dict) and HANDLER in state[-1]:
            setattr(self, HANDLER, state[-1][HANDLER])
            state = state[:-2]
        super().__setstate__(state)  # type: ignore[misc]


class WithPermanentLabels:
    """When a memory zone ends, the strings that were added in it are freed, new labels included.

    spaCy has no way to make such a string permanent. But the transition system keeps its labels as
    text too, so they can be put back once the zone has ended.
    """

    __slots__ = ()

    @contextmanager
    def memory_zone(self: Any, mem: Any = None) -> Iterator[Any]:
        """`nlp.memory_zone` enters this for each enabled component, within the vocab's own zone."""
        self._restore_labels()
        classes = self.moves.n_moves
        try:
            yield mem
        finally:
            if self.moves.n_moves != classes:
                # No code of ours runs after the vocab's zone, so drop its strings a moment early.
                with self.vocab.strings.memory_zone():
                    pass
                self._restore_labels()

    # Not every zone calls `memory_zone`, so each method that reads the labels restores them first.

    @property
    def move_names(self) -> list[str]:
        self._restore_labels()
        return super().move_names  # type: ignore[misc]

    def _ensure_labels_are_added(self, docs: Any) -> Any:
        """spaCy calls this before each parse and each update."""
        self._restore_labels()
        return super()._ensure_labels_are_added(docs)  # type: ignore[misc]

    def _restore_labels(self: Any) -> None:
        if labels := labels_at_risk(self.moves):
            strings = self.vocab.strings
            is_lasting = _is_outside_zones(strings)
            for lost in filterfalse(strings.__contains__, labels):
                strings.add(lost, False)
            if is_lasting:
                labels.clear()


def _is_outside_zones(strings: StringStore) -> bool:
    """The store doesn't say. But only then are its current pool and its lasting one the same."""
    fields = gc.get_referents(strings)
    return len(set(map(id, fields))) < len(fields)
