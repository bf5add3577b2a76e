"""The layers that can be part of a fused prediction, each as the kernels that it comes to."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..kernels import activations, elementwise, hashing, tables
from ..kernels.linear import affine
from ..kernels.maxout import maxout_values
from ..kernels.normalization import layer_norm
from ..model import Model
from ._fusion import PATTERNS, TAKE_RAGGED, NotFusable, Plan, Step, compose, require
from .array_getitem import forward as getitem_forward
from .chain import forward as chain_forward
from .concatenate import forward as concatenate_forward
from .dropout import forward as dropout_forward
from .expand_window import forward as window_forward
from .hashembed import forward as hashembed_forward
from .layernorm import forward as layernorm_forward
from .maxout import forward as maxout_forward
from .mish import forward as mish_forward
from .relu import forward as relu_forward
from .residual import forward as residual_forward
from .with_array import forward as with_array_forward


def _chain(plan: Plan, node: Model) -> None:
    for child in node.layers:
        plan.add(child)


def _with_array(plan: Plan, node: Model) -> None:
    plan.add(node.layers[0])


def _dropout(plan: Plan, node: Model) -> None:
    """Prediction drops nothing."""


def _window(plan: Plan, node: Model) -> None:
    """The window is never built: the dense layer after it reads its neighbours directly."""
    require(not plan.window and node.attrs["window_size"] >= 0)
    plan.window = node.attrs["window_size"]


def _dense(activate: Callable[[Tensor], Tensor], plan: Plan, node: Model, rank: int = 2) -> None:
    W, b, window = plan.param(node, "W"), plan.param(node, "b"), plan.window
    require(not plan.takes_ids and W.ndim == rank and W.numel())
    require(W.shape == (*b.shape, plan.width * (2 * window + 1)))
    matrix, bias = W.flatten(0, -2), b.flatten()
    plan.append(Step(lambda X: activate(affine(X, matrix, bias, window)), W.shape[0], window))


def _maxout(plan: Plan, node: Model) -> None:
    require(node.has_param("b"))
    units = node.get_param("b").shape
    require(units == (node.maybe_get_dim("nO"), node.maybe_get_dim("nP")))
    _dense(lambda pieces: maxout_values(pieces.view(-1, *units)), plan, node, rank=3)


def _layer_norm(plan: Plan, node: Model) -> None:
    gain, bias = plan.param(node, "G"), plan.param(node, "b")
    require(not plan.takes_ids and not plan.window and gain.shape == bias.shape == (plan.width,))
    plan.append(Step(lambda X: layer_norm(X, gain, bias)[0], plan.width))


def _residual(plan: Plan, node: Model) -> None:
    require(not plan.takes_ids and not plan.window)
    inner = Plan(plan.ops, plan.width)
    inner.add(node.layers[0])
    require(inner.steps and not inner.window and inner.width == plan.width)
    branch = compose(inner.steps)
    plan.append(branch._replace(run=lambda X: elementwise.add(X, branch.run(X))))


def _hashed_column(plan: Plan, node: Model) -> tuple[int, int, Tensor]:
    """The column, seed and table of a `HashEmbed(column=...)`."""
    require(plan.forward_of(node) is chain_forward and len(node.layers) == 2)
    getitem, table = node.layers
    require(plan.forward_of(getitem) is getitem_forward)
    require(plan.forward_of(table) is hashembed_forward)
    match getitem.attrs["index"], table.attrs["seed"], plan.param(table, "E"):
        case tuple((slice(start=0 | None, stop=None, step=None), int(column))), int(seed), E:
            require(0 <= column < plan.width and 0 <= seed < 2**32 and E.ndim == 2 and len(E))
            return column, seed, E
    raise NotFusable


def _hash_embeds(plan: Plan, node: Model) -> None:
    """Concatenated HashEmbeds, whose columns are all hashed at once."""
    require(plan.takes_ids and not plan.window and node.layers)
    columns, seeds, weights = zip(*(_hashed_column(plan, child) for child in node.layers))
    settings = [columns, seeds, [len(E) for E in weights]]
    picked, seed, sizes = torch.tensor(settings, device=weights[0].device)

    def run(ids: Tensor) -> Tensor:
        words = hashing.hash_words(ids.T.index_select(0, picked), seed.view(-1, 1))
        rows = hashing.to_rows(words, sizes.view(-1, 1, 1))
        return torch.cat(list(map(tables.gather_add, weights, rows)), 1)

    plan.append(Step(run, sum(E.shape[1] for E in weights)))


TAKE_RAGGED.add(with_array_forward)
PATTERNS.update(
    {
        chain_forward: _chain,
        with_array_forward: _with_array,
        dropout_forward: _dropout,
        window_forward: _window,
        maxout_forward: _maxout,
        relu_forward: partial(_dense, activations.relu),
        mish_forward: partial(_dense, partial(activations.mish, threshold=20)),
        layernorm_forward: _layer_norm,
        residual_forward: _residual,
        concatenate_forward: _hash_embeds,
    }
)
