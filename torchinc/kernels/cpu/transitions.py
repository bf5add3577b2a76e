"""Scoring a sentence's moves from each token's products, which spares laying out the weights."""

import torch
from torch import Tensor

from ..linear import affine
from ..transitions import best_valid, class_scores
from .tables import gather_add


def feature_products(X: Tensor, W: Tensor, pad: Tensor) -> Tensor:
    """What each token adds to the pieces as each feature, after those of the missing token.

    (tokens, nI), (nF, nH, nP, nI), (1, nF, nH, nP) -> ((1 + tokens) * nF, nH * nP)
    """
    products = affine(X, W.flatten(0, 2), None)
    return torch.cat([pad.flatten(1), products]).view(-1, W.shape[1] * W.shape[2])


def best_moves(
    products: Tensor,
    rows: Tensor,
    valid: Tensor,
    lower_b: Tensor,
    upper_W: Tensor | None,
    upper_b: Tensor | None,
) -> Tensor:
    """rows (states, nF) of the products, valid (states, classes), lower_b (nH, nP) -> (states,)"""
    hidden = torch.max_pool1d(gather_add(products, rows) + lower_b.flatten(), lower_b.shape[1])
    return best_valid(class_scores(hidden, upper_W, upper_b), valid)
