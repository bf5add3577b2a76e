"""Faster forms of torch's dense layers, for wrapped modules. Autograd differentiates them.

They take and give float32, and read the weights anew on each call: nothing tells us of an edit.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import onednn, tuning
from .precision import recast

# torch gives a 1x1 convolution to oneDNN on one thread only if it has this many images.
_IMAGES = 16


def suits_onednn(rows: int, W: Tensor, records: bool) -> bool:
    return (
        rows >= (tuning.WRAPPED_MIN_ROWS_WITH_GRADIENTS if records else tuning.WRAPPED_MIN_ROWS)
        and W.ndim == 2
        and min(W.shape) >= tuning.WRAPPED_MIN_WIDTH
        and rows * W.numel() >= tuning.WRAPPED_MIN_PRODUCTS
    )


@onednn.generating_code
def onednn_linear(X: Tensor, W: Tensor, b: Tensor | None, records: bool) -> Tensor:
    """`F.linear` on a CPU. `records` says whether autograd has to follow it."""
    if not onednn.is_enabled():
        return F.linear(X, W, b)
    kernel = _as_convolution if records else _as_inner_product
    return _on_rounded_rows(kernel, X, W.contiguous(), None if b is None else b.contiguous())


def _as_inner_product(X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(X, W, b, "none", [], "")


def _as_convolution(X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
    """The only float32 form that has its backward pass in oneDNN too."""
    images = X.view(_IMAGES, 1, -1, X.shape[1]).permute(0, 3, 1, 2)
    filters = W.view(len(W), 1, 1, -1).permute(0, 3, 1, 2)
    return F.conv2d(images, filters, b).permute(0, 2, 3, 1).reshape(len(X), -1)


def _on_rounded_rows(kernel: Callable[..., Tensor], X: Tensor, *weights: Any) -> Tensor:
    """oneDNN keeps code for each shape, which fragments the heap by an output's size each time.
    So the rows are padded to one of at most 16 counts between one power of two and the next."""
    rows = X.shape[:-1].numel()
    flat = X.reshape(rows, X.shape[-1])
    if extra := -rows % max(_IMAGES, 2 ** rows.bit_length() // 32):
        flat = torch.cat((flat, flat.new_zeros(extra, flat.shape[1])))
    Y = kernel(flat.contiguous(), *weights)
    # Slicing costs a copy in the backward pass.
    return (Y[:rows] if extra else Y).contiguous().view(*X.shape[:-1], *Y.shape[1:])


@onednn.generating_code
def in_bfloat16(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of torch's products on arguments that are rounded to bfloat16."""
    args, kwargs = recast((args, kwargs), torch.float32, torch.bfloat16)
    return recast(function(*args, **kwargs), torch.bfloat16, torch.float32)


@onednn.generating_code
def bfloat16_linear(X: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
    narrow = X.bfloat16(), W.bfloat16(), None if b is None else b.bfloat16()
    return (_on_rounded_rows(F.linear, *narrow) if X.is_cpu else F.linear(*narrow)).float()
