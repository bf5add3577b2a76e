"""Sums and products that layers use to combine arrays."""

import torch
from torch import Tensor

from .cores import on_one_core
from .tuning import CACHED_VALUES, TORCH_THREADS_FROM

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def add(X: Tensor, Y: Tensor) -> Tensor:
    if X.dtype in SIGNED:
        # torch can't add these (pytorch/pytorch#58734), but signed sums have the same bits.
        signed = SIGNED[X.dtype]
        return (X.to(signed) + Y.to(signed)).to(X.dtype)
    return X + Y


def add_(X: Tensor, Y: Tensor) -> None:
    if X.is_cpu and TORCH_THREADS_FROM <= X.numel() <= CACHED_VALUES:
        on_one_core(Tensor.add_, X, Y)
    else:
        X.add_(Y)


def multiply(X: Tensor, Y: Tensor) -> Tensor:
    return X * Y


def scale_(X: Tensor, factor: float) -> None:
    X.mul_(factor)


def divide(X: Tensor, by: Tensor | float) -> Tensor:
    return X / by


def sum_rows(X: Tensor) -> Tensor:
    """(rows, ...) -> (...)"""
    return X.sum(0)
