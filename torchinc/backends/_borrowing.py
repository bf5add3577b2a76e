"""Weights that a callback will need as they are now, and that an optimizer may write to first."""

from contextlib import suppress
from typing import Protocol
from weakref import ref

from torch import Tensor


class Borrower(Protocol):
    parameters: list[Tensor]


_borrowers: set[ref[Borrower]] = set()  # A WeakSet would add two Python calls to each prediction.


def lend_to(borrower: Borrower) -> None:
    """It holds the weights themselves, until an optimizer's next step. Then it gets copies."""
    _borrowers.add(ref(borrower, _borrowers.discard))


def copy_borrowed() -> None:
    """Call this before writing to weights. Usually no callback is left, and it does nothing."""
    copies: dict[object, Tensor] = {}  # Callbacks of one model share theirs.
    originals = []  # Held, so that no address is used twice.
    with suppress(KeyError):
        while True:  # Other threads may add to the set, so no iterating.
            if (borrower := _borrowers.pop()()) is None:
                continue
            originals.append(weights := borrower.parameters)
            places = [(W.device, W.data_ptr() or id(W), W.shape, W.stride()) for W in weights]
            for place, W in zip(places, weights):
                if place not in copies:
                    copies[place] = W.clone()
            borrower.parameters = [copies[place] for place in places]
