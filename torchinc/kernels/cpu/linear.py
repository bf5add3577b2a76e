"""Matrix products, at full precision whatever the caller has told torch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import linear as plain
from .. import onednn
from ..precision import at_full_precision, narrows_float32
from ..windows import pad_rows
from .one_core import CACHED_VALUES, ONE_CORE_PRODUCTS, on_enough_cores, on_one_core

# oneDNN's convolutions run up to twice as fast as torch's matrix product on CPUs that MKL is not
# tuned for. But oneDNN compiles code for each new shape, which takes about a millisecond. So the
# rows are rounded up to few distinct counts, and small products don't go that way.
_MIN_ROWS = _MAX_ROW_MULTIPLE = 256
_MIN_WEIGHTS = 4096


@at_full_precision
def gemm(X: Tensor, Y: Tensor) -> Tensor:
    """(n, k), (k, m) -> (n, m)"""
    if not (X.is_cpu and X.ndim == Y.ndim == 2):
        return X @ Y
    if _is_skinny(*X.shape, Y.shape[1]):
        return on_one_core(torch.mm, X, Y)
    return on_enough_cores(len(X) * Y.numel(), torch.mm, X, Y)


def _is_skinny(*sides: int) -> bool:
    """Whether a product is bound by memory traffic, and about fits in one core's cache."""
    shortest, middle, longest = sorted(sides)
    return shortest <= 64 and middle * longest <= CACHED_VALUES


def gemm_(out: Tensor, X: Tensor, Y: Tensor) -> None:
    """On the host. Autocast leaves alone an operator that is given `out`."""
    if narrows_float32():
        out.copy_(gemm(X, Y))
    else:
        _on_cores(len(X) * Y.numel(), lambda: torch.mm(X, Y, out=out))


def _on_cores(products: int, kernel: Callable[..., Tensor], *arguments: Any) -> Tensor:
    if products <= ONE_CORE_PRODUCTS:
        return on_one_core(kernel, *arguments)
    return on_enough_cores(products, kernel, *arguments)


@at_full_precision
def affine(X: Tensor, W: Tensor, b: Tensor | None, window: int = 0) -> Tensor:
    """`seq2col(X, window) @ W.T + b`, for W (nO, (2 * window + 1) * nI): -> (rows, nO)"""
    if (
        X.shape[0] >= _MIN_ROWS
        and W.numel() >= _MIN_WEIGHTS
        and X.dtype == torch.float32
        and X.is_cpu
        and onednn.is_enabled()
    ):
        return on_enough_cores(len(X) * W.numel(), _affine_as_convolution, X, W, b, window)
    X = _windows(X, window) if window else X
    if X.is_cpu and X.ndim == 2:
        return _on_cores(len(X) * W.numel(), plain.affine, X, W, b)
    return plain.affine(X, W, b)


def _windows(X: Tensor, window: int) -> Tensor:
    """`seq2col` in fewer operators."""
    return whole_windows(pad_rows(X, window, window), window).contiguous()


def whole_windows(X: Tensor, window: int) -> Tensor:
    """(rows, nI) -> (rows - 2 * window, (2 * window + 1) * nI), as a view whose rows overlap."""
    rows, width = X.shape
    return X.contiguous().as_strided((rows - 2 * window, (2 * window + 1) * width), (width, 1))


def backprop_affine(dY: Tensor, X: Tensor, W: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of X, W and b."""
    if not window:
        return gemm(dY, W), gemm(dY.T, X), dY.sum(0)
    # dX is dY convolved with the flipped weights.
    mirrored = W.reshape(W.shape[0], 2 * window + 1, -1).flip(1).permute(2, 1, 0).flatten(1)
    return affine(dY, mirrored, None, window), gemm(dY.T, _windows(X, window)), dY.sum(0)


@onednn.generating_code
def _affine_as_convolution(X: Tensor, W: Tensor, b: Tensor | None, window: int) -> Tensor:
    rows, width = X.shape
    extra_rows = -rows % min(2 ** rows.bit_length() // 16, _MAX_ROW_MULTIPLE)  # At most an eighth.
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
    return affine(table, by_place, bias).view(-1, nO)
