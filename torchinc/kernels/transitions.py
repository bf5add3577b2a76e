"""Scoring the moves of a transition-based parser.

A state is described by nF tokens, some of which may be missing. Tokens are numbered from 1, and 0
stands for a missing one. The lower layer maps their vectors to nP pieces for each of nH hidden
units, and the optional upper layer maps the largest pieces to a score for each class of move.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .linear import affine
from .tables import fast_gather_add


def token_table(X: Tensor) -> Tensor:
    """(tokens, nI) -> (1 + tokens, nI + 1). The last column marks row 0, the missing token."""
    table = F.pad(X, (0, 1, 1, 0))
    table[0, -1].fill_(1)
    return table


def lower_matrix(W: Tensor, pad: Tensor) -> Tensor:
    """(nF, nH, nP, nI), (1, nF, nH, nP) -> (nP * nH, nF * (nI + 1)), for rows of `token_table`.

    The padding becomes the weight of the column that marks a missing token. The pieces go first,
    as a maximum is fastest over an outer axis.
    """
    columns = W.permute(2, 1, 0, 3), pad.permute(3, 2, 1, 0)
    return torch.cat(columns, 3).flatten(2).flatten(0, 1)


def state_pieces(table: Tensor, ids: Tensor, matrix: Tensor, b: Tensor) -> Tensor:
    """ids (states, nF), b (nP, nH) -> (states, nP, nH)"""
    features = torch.embedding(table, ids).flatten(1)
    return F.linear(features, matrix, b.flatten()).unflatten(1, b.shape)


def backprop_state_pieces(
    table: Tensor, ids: Tensor, matrix: Tensor, d_pieces: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of X, W, pad and b, in the shapes that spaCy's lower layer has."""
    dY, width = d_pieces.flatten(1), table.shape[1]
    d_table = torch.zeros_like(table).index_add_(0, ids.flatten(), (dY @ matrix).view(-1, width))
    # spaCy takes W's gradient as if each missing token were the batch's last. That isn't the true
    # gradient, but it is the one that its pipelines and default settings were trained with.
    table = table.clone()
    table[0, :-1] = table[-1, :-1]
    d_matrix = dY.T @ torch.embedding(table, ids).flatten(1)
    d_columns = d_matrix.view(*d_pieces.shape[1:], -1, width).permute(2, 1, 0, 3)
    return d_table[1:, :-1], d_columns[..., :-1], d_columns[None, ..., -1], d_pieces.sum(0).T


def class_scores(hidden: Tensor, W: Tensor | None, b: Tensor | None) -> Tensor:
    """(states, nH) -> (states, classes). Without an upper layer, each unit is a class."""
    return hidden if W is None else F.linear(hidden, W, b)


def best_valid(scores: Tensor, valid: Tensor) -> Tensor:
    """(states, classes) -> (states,): the first valid class with the top score, if any is valid.

    It is -1 where a valid class's score is NaN or +inf.
    """
    # Once no score is -inf, even the worst valid class beats the invalid ones.
    floored = scores.clamp(min=torch.finfo(scores.dtype).min)
    top, best = torch.where(valid, floored, -torch.inf).max(1)
    return torch.where(top < torch.inf, best, -1)


def best_moves(
    table: Tensor,
    ids: Tensor,
    valid: Tensor,
    matrix: Tensor,
    lower_b: Tensor,
    upper_W: Tensor | None,
    upper_b: Tensor | None,
) -> Tensor:
    """ids (states, nF), valid (states, classes) -> (states,): a greedy step's classes."""
    hidden = state_pieces(table, ids, matrix, lower_b).amax(1)
    return best_valid(class_scores(hidden, upper_W, upper_b), valid)


def feature_products(X: Tensor, W: Tensor, pad: Tensor) -> Tensor:
    """What each token adds to the pieces as each feature, after those of the missing token.

    (tokens, nI), (nF, nH, nP, nI), (1, nF, nH, nP) -> ((1 + tokens) * nF, nH * nP)
    """
    products = affine(X, W.flatten(0, 2), None)
    return torch.cat([pad.flatten(1), products]).view(-1, W.shape[1] * W.shape[2])


def fast_best_moves(
    products: Tensor,
    rows: Tensor,
    valid: Tensor,
    lower_b: Tensor,
    upper_W: Tensor | None,
    upper_b: Tensor | None,
) -> Tensor:
    """rows (states, nF) of the products, valid (states, classes), lower_b (nH, nP) -> (states,)"""
    hidden = torch.max_pool1d(fast_gather_add(products, rows) + lower_b.flatten(), lower_b.shape[1])
    return best_valid(class_scores(hidden, upper_W, upper_b), valid)
