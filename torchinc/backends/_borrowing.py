"""Weights that a callback will need as they are now, and that an optimizer may write to first."""

from contextlib import suppress
from weakref import WeakSet

from torch import Tensor


class Borrowed:
    """Holds the weights themselves, until an optimizer's next step. From then on it has copies."""

    __slots__ = "__weakref__", "tensors"

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors
        _BORROWERS.add(self)


_BORROWERS: WeakSet[Borrowed] = WeakSet()


def copy_borrowed() -> None:
    """Call this before writing to weights. Usually no callback is left, and it does nothing."""
    copies: dict[object, Tensor] = {}  # Callbacks of one model share theirs.
    originals = []  # Held, so that no address is used twice.
    with suppress(KeyError):
        while borrower := _BORROWERS.pop():  # Other threads may add to it, so no iterating.
            originals.append(borrower.tensors)
            places = [(W.device, W.data_ptr() or id(W), W.shape, W.stride()) for W in originals[-1]]
            for place, W in zip(places, borrower.tensors):
                if place not in copies:
                    copies[place] = W.clone()
            borrower.tensors = [copies[place] for place in places]
