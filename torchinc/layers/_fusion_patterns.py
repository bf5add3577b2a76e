"""The layers that can be part of a fused block, each as the kernels that it comes to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..backends._boundary import boundary
from ..kernels import activations, elementwise, hashing, maxout, tables
from ..kernels.linear import affine, backprop_affine
from ..kernels.normalization import backprop_layer_norm, layer_norm
from ..model import Model
from ._fusion.plan import PATTERNS, TAKE_RAGGED, Plan, require
from ._fusion.steps import Step, Tape, in_turn, play_back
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

_MISH_THRESHOLD = 20
_ALL_ROWS = slice(0, None), slice(None)


def _inc_grads(node: Model, **gradients: Tensor) -> None:
    for name, gradient in gradients.items():
        node.inc_grad(name, boundary(node.ops).array(gradient))


def _chain(plan: Plan, node: Model) -> None:
    for child in node.layers:
        plan.add(child)


def _with_array(plan: Plan, node: Model) -> None:
    plan.add(node.layers[0])


def _dropped(node: Model, shape: tuple[int, ...], X: Tensor, tape: Tape) -> Tensor:
    """The masks are those that the layers would draw on their own, in the same order."""
    mask = boundary(node.ops).tensor(node.ops.get_dropout_mask(shape, node.attrs["dropout_rate"]))
    tape.append(partial(elementwise.multiply, mask))
    return elementwise.multiply(mask, X)


def _dropout(plan: Plan, node: Model) -> None:
    if plan.is_train and node.attrs["dropout_rate"] and node.attrs["is_enabled"]:
        require(not plan.takes_ids and not plan.window)

        def run(X: Tensor, tape: Any) -> Tensor:
            return _dropped(node, tuple(X.shape), X, tape)

        plan.append(Step(run, plan.width, is_random=True))


def _window(plan: Plan, node: Model) -> None:
    """The window is never kept: the dense layer after it reads its neighbours directly."""
    require(not plan.window and node.attrs["window_size"] >= 0)
    plan.window = node.attrs["window_size"]


def _dense(activate: Callable, plan: Plan, node: Model, units: tuple | None = None) -> None:
    W, b, window = plan.param(node, "W"), plan.param(node, "b"), plan.window
    shape, units = W.shape, units or b.shape[:1]
    require(b.shape == units and shape == (*units, plan.width * (2 * window + 1)))
    require(units and 0 not in shape and not plan.takes_ids)
    matrix, bias = W.reshape(-1, shape[-1]), b.reshape(-1)

    def backprop(X: Tensor, dY: Tensor) -> Tensor:
        dX, dW, db = backprop_affine(dY, X, matrix, window)
        _inc_grads(node, b=db.view(units), W=dW.view(shape))
        return dX

    def run(X: Tensor, tape: Tape | None) -> Tensor:
        if tape is not None:
            tape.append(partial(backprop, X))
        return activate(affine(X, matrix, bias, window), tape)

    plan.append(Step(run, shape[0], window, is_compound=window > 0))


def _maxout(plan: Plan, node: Model) -> None:
    units: Any = node.maybe_get_dim("nO"), node.maybe_get_dim("nP")

    def activate(scores: Tensor, tape: Tape | None) -> Tensor:
        if tape is None:
            return maxout.maxout_values(scores, units[1])
        Y, which = maxout.maxout(scores.view(-1, *units))
        tape.append(lambda dY: maxout.backprop_maxout(dY, which.long(), units[1]).flatten(1))
        return Y

    _dense(activate, plan, node, units)


def _relu(scores: Tensor, tape: Tape | None) -> Tensor:
    Y = activations.relu(scores)
    if tape is not None:
        tape.append(partial(activations.backprop_relu, Y=Y))
    return Y


def _mish(scores: Tensor, tape: Tape | None) -> Tensor:
    if tape is not None:
        tape.append(partial(activations.backprop_mish, X=scores, threshold=_MISH_THRESHOLD))
    return activations.mish(scores, _MISH_THRESHOLD)


def _layer_norm(plan: Plan, node: Model) -> None:
    gain, bias = plan.param(node, "G"), plan.param(node, "b")
    require(not plan.takes_ids and not plan.window and gain.shape == bias.shape == (plan.width,))

    def backprop(X: Tensor, mean: Tensor, inverse_deviation: Tensor, dY: Tensor) -> Tensor:
        dX, dG, db = backprop_layer_norm(dY, X, mean, inverse_deviation, gain, bias)
        _inc_grads(node, G=dG, b=db)
        return dX

    def run(X: Tensor, tape: Tape | None) -> Tensor:
        Y, mean, inverse_deviation = layer_norm(X, gain, bias)
        if tape is not None:
            tape.append(partial(backprop, X, mean, inverse_deviation))
        return Y

    plan.append(Step(run, plan.width))


def _residual(plan: Plan, node: Model) -> None:
    require(not plan.takes_ids and not plan.window)
    inner = Plan(plan.ops, plan.width, False, plan.is_train)
    inner.add(node.layers[0])
    branch = inner.steps
    require(branch and not inner.window and inner.width == plan.width)

    def run(X: Tensor, tape: Tape | None) -> Tensor:
        if tape is None:
            return elementwise.add(X, in_turn(branch, X, None))
        branch_tape: Tape = []
        tape.append(lambda dY: elementwise.add(dY, play_back(branch_tape, dY)))
        return elementwise.add(X, in_turn(branch, X, branch_tape))

    _, _, reaches, randoms, _ = zip(*branch)
    plan.append(Step(run, plan.width, sum(reaches), any(randoms), is_compound=True))


def _hashed_column(plan: Plan, node: Model) -> tuple[int, int, Tensor, Model]:
    """The column, seed, table and node of a `HashEmbed(column=...)`."""
    require(plan.forward_of(node) is chain_forward and len(node.layers) == 2)
    getitem, table = node.layers
    require(plan.forward_of(getitem) is getitem_forward)
    require(plan.forward_of(table) is hashembed_forward)
    index, seed, E = getitem.attrs["index"], table.attrs["seed"], plan.param(table, "E")
    require(type(index) is tuple and len(index) == 2 and E.ndim == 2 and E.numel())
    rows, column = index
    require(type(rows) is slice and rows in _ALL_ROWS and type(column) is type(seed) is int)
    require(0 <= column < plan.width and 0 <= seed < 2**32)
    return column, seed, E, table


def _embedded(node: Model, E: Tensor, rows: Tensor, Y: Tensor, tape: Tape) -> Tensor:
    """In training, what follows one table's look-up."""

    def backprop(dY: Tensor) -> None:
        _inc_grads(node, E=tables.backprop_gather_add(dY, rows.unbind(1), E.shape[0]))

    tape.append(backprop)
    return _dropped(node, tuple(E.shape[1:]), Y, tape) if node.attrs.get("dropout_rate") else Y


def _hash_embeds(plan: Plan, node: Model) -> None:
    """Concatenated HashEmbeds, whose columns are all hashed at once."""
    require(plan.takes_ids and not plan.window and node.layers)
    columns, seeds, weights, nodes = zip(*[_hashed_column(plan, child) for child in node.layers])
    sizes, widths = zip(*[E.shape for E in weights])
    picked, seed, size = boundary(plan.ops).tensor([columns, seeds, sizes]).unbind()

    def run(ids: Tensor, tape: Tape | None) -> Tensor:
        words = hashing.hash_words(ids.T.index_select(0, picked), seed.view(-1, 1))
        rows = hashing.to_rows(words, size.view(-1, 1, 1))
        Ys = tables.gather_add_each(weights, rows)
        if tape is not None:
            tapes: list[Tape] = [[] for _ in nodes]
            Ys = list(map(_embedded, nodes, weights, rows, Ys, tapes))
            tape.append(lambda dY: list(map(play_back, tapes, dY.split(list(widths), 1))))
        return torch.cat(Ys, 1)

    plan.append(Step(run, sum(widths), is_compound=True))


TAKE_RAGGED.add(id(with_array_forward))
PATTERNS.update(
    (id(forward), pattern)  # type: ignore[misc]
    for forward, pattern in [
        (chain_forward, _chain),
        (with_array_forward, _with_array),
        (dropout_forward, _dropout),
        (window_forward, _window),
        (maxout_forward, _maxout),
        (relu_forward, partial(_dense, _relu)),
        (mish_forward, partial(_dense, _mish)),
        (layernorm_forward, _layer_norm),
        (residual_forward, _residual),
        (concatenate_forward, _hash_embeds),
    ]
)
