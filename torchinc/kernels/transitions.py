"""The network that scores the moves of a transition-based parser.

A state is described by nF tokens, some of which may be missing. Tokens are numbered from 1, and 0
stands for a missing one. The lower layer maps their vectors to nP pieces for each of nH hidden
units, and the optional upper layer maps the largest pieces to a score for each class of move.

`score_states` is the network. Prediction and training call it, and export traces it. `fast_scores`
predicts with products that are made once for all states.
"""

import numpy
import torch
import torch.nn.functional as F
from torch import Tensor

from .linear import backprop_affine, linear_
from .maxout import backprop_maxout, fast_maxout
from .tables import fast_gather_add

# No valid class scores less than this, so each beats the minus infinity of an invalid one.
_LOWEST_SCORE = torch.finfo(torch.float32).min
_INVALID = torch.tensor(-torch.inf, dtype=torch.float32, device="cpu")


def score_states(
    table: Tensor,
    ids: Tensor,
    matrix: Tensor,
    lower_b: Tensor,
    upper_W: Tensor | None,
    upper_b: Tensor | None,
    dropout_mask: Tensor | None = None,
    is_train: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """ids (states, nF) -> pieces (states, nP, nH), hidden (states, nH), scores (states, classes)

    table, matrix: from `token_table` and `lower_matrix`.
    lower_b: (nP, nH).
    upper_W: (classes, nH), or None if each hidden unit is a class.
    upper_b: (classes,) or (states, classes).
    """
    pieces = _lower_layer(table, ids, matrix, lower_b)
    hidden = pieces.amax(1)
    if is_train and pieces.shape[1] == 1:  # spaCy doesn't rectify it in greedy prediction.
        hidden = hidden.relu()
    if dropout_mask is not None:
        hidden = hidden * dropout_mask
    return pieces, hidden, _upper_layer(hidden, upper_W, upper_b)


def fast_scores(
    products: Tensor,
    rows: Tensor,
    lower_b: Tensor,
    pieces: int,
    upper_W: Tensor | None,
    upper_b: Tensor | None,
) -> Tensor:
    """A prediction's scores, from `token_products_` with a row for each token and feature.

    rows: (states, nF), each `id * nF + feature`.
    lower_b: (nH * nP,).
    """
    sums = fast_gather_add(products, rows).add_(lower_b)
    return _upper_layer(torch.max_pool1d(sums, pieces), upper_W, upper_b)


def _upper_layer(hidden: Tensor, W: Tensor | None, b: Tensor | None) -> Tensor:
    if W is not None:
        return F.linear(hidden, W, b)
    return hidden if b is None else hidden + b


def backprop_upper_layer(
    d_scores: Tensor, pieces: Tensor, hidden: Tensor, W: Tensor | None, dropout_mask: Tensor | None
) -> tuple[Tensor, ...]:
    """The gradient of the pieces, followed by those of W and b if there is an upper layer."""
    d_hidden, *d_params = (d_scores,) if W is None else backprop_affine(d_scores, hidden, W, 0)
    if dropout_mask is not None:
        d_hidden = d_hidden * dropout_mask
    if pieces.shape[1] == 1:
        return d_hidden[:, None] * (pieces >= 0), *d_params
    _, which = fast_maxout(pieces.mT)
    return backprop_maxout(d_hidden, which.long(), pieces.shape[1]).mT, *d_params


def token_table(X: Tensor) -> Tensor:
    """(tokens, nI) -> (1 + tokens, nI + 1). The last column marks row 0, the missing token."""
    table = F.pad(X, (0, 1, 1, 0))
    table[0, -1].fill_(1)
    return table


def lower_matrix(W: Tensor, pad: Tensor) -> Tensor:
    """(nF * nH * nP, nI), (1, nF, nH, nP) -> (nP * nH, nF * (nI + 1)), for rows of `token_table`.

    The padding becomes the weight of the column that marks a missing token. The pieces go first,
    as a maximum is fastest over an outer axis.
    """
    columns = W.reshape(*pad.shape[1:], -1).permute(2, 1, 0, 3), pad.permute(3, 2, 1, 0)
    return torch.cat(columns, 3).flatten(2).flatten(0, 1)


def _lower_layer(table: Tensor, ids: Tensor, matrix: Tensor, b: Tensor) -> Tensor:
    features = torch.embedding(table, ids).flatten(1)
    return F.linear(features, matrix, b.flatten()).view(-1, *b.shape)


def token_products_(out: numpy.ndarray, X: Tensor, W: Tensor, pad: numpy.ndarray) -> None:
    """On the host: what each token adds to the pieces as each feature, after the missing token.

    (tokens, nI), (nF * nH * nP, nI), (1, nF, nH, nP) -> (1 + tokens or more, nF, nH, nP)

    The result is an array, as spaCy's loop reads it, and numpy's views cost less than torch's.
    """
    tokens = X.shape[0]
    out[:1] = pad
    linear_(torch.from_numpy(out[1 : 1 + tokens].reshape(tokens, -1)), X, W)


def backprop_lower_layer(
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


def rank_unseen_last_(upper_b: Tensor, unseen: list[int] | slice) -> None:
    """For choosing moves. A class is unseen if it has never been the right one in training."""
    upper_b[unseen] = _LOWEST_SCORE


def lower_unseen_scores_(scores: Tensor, unseen: list[int]) -> None:
    """For training, where the loss depends on the value: spaCy's is the step's lowest score."""
    scores[:, unseen] = scores.nan_to_num(torch.inf, torch.inf, -torch.inf).min()


def best_valid(scores: Tensor, valid: Tensor) -> Tensor:
    """(states, classes) -> (states,): the first valid class with the top score.

    It is -1 where no class is valid, or a valid class's score is NaN or +inf.
    """
    top, best = torch.where(valid, scores.clamp(min=_LOWEST_SCORE), -torch.inf).max(1)
    return torch.where(top.abs() < torch.inf, best, -1)


def fast_best_valid(scores: Tensor, valid: Tensor) -> Tensor:
    """In two operators, if each state has an ordinary top score. Looking would stall a device."""
    if scores.is_cpu:
        top, best = torch.where(valid, scores, _INVALID).max(1)
        if sum(map(abs, top.tolist())) < -_LOWEST_SCORE:
            return best
    return best_valid(scores, valid)
