"""Mends for two faults of spaCy's parser and entity recognizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

HANDLER = "error_handler"


class WithErrorHandler:
    """`set_error_handler` sets an attribute for which spaCy's compiled classes have no room.

    A subclass lists `HANDLER` among its slots. This takes the handler along into pickles and
    copies, at the end of spaCy's state, where spaCy's own classes don't look.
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


class WithLastingLabels:
    """A memory zone takes with it the strings that were first met in it, and labels among them.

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

    # Not every zone tells the component, so whatever reads the labels restores them first.

    @property
    def move_names(self) -> list[str]:
        self._restore_labels()
        return super().move_names  # type: ignore[misc]

    def _ensure_labels_are_added(self, docs: Any) -> Any:
        """spaCy calls this before each parse and each update."""
        self._restore_labels()
        return super()._ensure_labels_are_added(docs)  # type: ignore[misc]

    def _restore_labels(self: Any) -> None:
        add = self.vocab.strings.add
        for label in set().union(*self.moves.labels.values()):
            if isinstance(label, str):  # `add_action` also takes a string's id.
                add(label, False)
