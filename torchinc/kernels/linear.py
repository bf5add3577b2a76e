"""Matrix products."""

import torch.nn.functional as F
from torch import Tensor

from .windows import seq2col


def affine(X: Tensor, W: Tensor, b: Tensor | None, window: int = 0) -> Tensor:
    """`seq2col(X, window) @ W.T + b`, for W (nO, (2 * window + 1) * nI): -> (rows, nO)"""
    return F.linear(seq2col(X, window) if window else X, W, b)
