"""Matrix products. All but `affine` keep full precision, whatever the caller has told torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import onednn, tuning
from .cores import on_enough_cores, on_one_core
from .precision import at_full_precision, narrows_cpu_products, narrows_float32
from .windows import fast_seq2col, seq2col


def affine(X: Tensor, W: Tensor, b: Tensor | None, window: int = 0) -> Tensor:
    """`seq2col(X, window) @ W.T + b`, for W (nO, (2 * window + 1) * nI): -> (rows, nO)"""
    return F.linear(seq2col(X, window) if window else X, W, b)


@at_full_precision
def gemm(X: Tensor, Y: Tensor) -> Tensor:
    """(n, k), (k, m) -> (n, m)"""
    if not (X.is_cpu and X.ndim == Y.ndim == 2):
        return X @ Y
    if _is_skinny(*X.shape, Y.shape[1]):
        return on_one_core(torch.mm, X, Y)
    return on_enough_cores(X.shape[0] * Y.numel(), torch.mm, X, Y)


def _is_skinny(*sides: int) -> bool:
    """Whether a product is bound by memory traffic, and about fits in one core's cache."""
    shortest, middle, longest = sorted(sides)
    return shortest <= tuning.SKINNY_SIDE and middle * longest <= tuning.CACHED_VALUES


def gemm_(out: Tensor, X: Tensor, Y: Tensor) -> None:
    """On the host. Autocast leaves alone an operator that is given `out`."""
    if narrows_float32():
        out.copy_(gemm(X, Y))
    else:
        _on_cores(X.shape[0] * Y.numel(), partial(torch.mm, out=out), X, Y)


def linear_(out: Tensor, X: Tensor, W: Tensor) -> None:
    """`gemm_(out, X, W.T)`. For a sentence, the operator that layers have just run is faster."""
    if narrows_cpu_products() or out.numel() * W.shape[1] > tuning.ONE_CORE_PRODUCTS:
        gemm_(out, X, W.T)
    else:
        on_one_core(partial(F.linear, out=out), X, W)  # type: ignore[call-arg]


def _on_cores(products: int, kernel: Callable[..., Tensor], *arguments: Any) -> Tensor:
    if products <= tuning.ONE_CORE_PRODUCTS:
        return on_one_core(kernel, *arguments)
    return on_enough_cores(products, kernel, *arguments)


@at_full_precision
def fast_affine(X: Tensor, W: Tensor, b: Tensor | None, window: int = 0) -> Tensor:
    if (
        X.shape[0] >= tuning.CONVOLUTION_MIN_ROWS
        and W.numel() >= tuning.CONVOLUTION_MIN_WEIGHTS
        and X.dtype == torch.float32
        and X.is_cpu
        and onednn.is_enabled()
    ):
        return on_enough_cores(len(X) * W.numel(), _affine_as_convolution, X, W, b, window)
    X = fast_seq2col(X, window) if window else X
    if X.is_cpu and X.ndim == 2:
        return _on_cores(X.shape[0] * W.numel(), F.linear, X, W, b)
    return affine(X, W, b)


def backprop_affine(dY: Tensor, X: Tensor, W: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X, W and b."""
    if not window:
        return gemm(dY, W), gemm(dY.T, X), dY.sum(0)
    # dX is dY convolved with the flipped weights.
    mirrored = W.reshape(W.shape[0], 2 * window + 1, -1).flip(1).permute(2, 1, 0).flatten(1)
    return fast_affine(dY, mirrored, None, window), gemm(dY.T, fast_seq2col(X, window)), dY.sum(0)


@onednn.generating_code
def _affine_as_convolution(X: Tensor, W: Tensor, b: Tensor | None, window: int) -> Tensor:
    rows, width = X.shape
    multiple = min(2 ** rows.bit_length() // 16, tuning.CONVOLUTION_MAX_ROW_MULTIPLE)
    extra_rows = -rows % multiple  # At most an eighth.
    if extra_rows:
        X = F.pad(X, (0, 0, 0, extra_rows))
    # In channels-last form, thinc's rows and weights are already a one-line image and its filters.
    image = X.contiguous().view(1, 1, -1, width).permute(0, 3, 1, 2)
    filters = W.contiguous().view(W.shape[0], 1, -1, width).permute(0, 3, 1, 2)
    Y = F.conv2d(image, filters, None if b is None else b.contiguous(), padding=(0, window))
    return Y.permute(0, 2, 3, 1)[0, 0, :rows].contiguous()


def window_products(table: Tensor, W: Tensor, b: Tensor) -> Tensor:
    """What each row of a table adds to a window's affine map, from each place in the window.

    (nV, nI), (nO, span * nI) -> (nV * span, nO). The middle place has the bias.
    """
    nO, span = W.shape[0], W.shape[1] // table.shape[1]
    by_place = W.unflatten(1, (span, -1)).transpose(0, 1).flatten(0, 1)
    bias = F.pad(b, (nO * (span // 2),) * 2)
    return fast_affine(table, by_place, bias).view(-1, nO)
