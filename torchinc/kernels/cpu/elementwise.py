"""Sums in place, on one thread while they fit in its cache."""

from torch import Tensor

from .one_core import CACHED_VALUES, on_one_core

_MULTITHREADED_FROM = 32768  # The fewest values that torch gives to several threads.


def add_(X: Tensor, Y: Tensor) -> None:
    if X.is_cpu and _MULTITHREADED_FROM <= X.numel() <= CACHED_VALUES:
        on_one_core(Tensor.add_, X, Y)
    else:
        X.add_(Y)
