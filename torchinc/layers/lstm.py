"""LSTM layers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Operation, Recorded, Tracer, traced_as
from .._graph.operations import result_of, size_from
from .._plumbing.warning import warn_caller
from ..backends import _checks
from ..backends._boundary import boundary
from ..config import registry
from ..initializers import glorot_uniform_init, zero_init
from ..kernels import lstm as kernels
from ..kernels import packed_lstm
from ..kernels.devices import sent
from ..kernels.lstm import weight_shapes
from ..kernels.modes import ordinary_mode
from ..model import Model
from ..types import Padded
from ..types._batches import running_at_each_step
from ..types._nested import shallow_copy
from ._batches import with_data
from ._definition import Eager
from ._dims import infer_dims
from .dropout import shared_dropout
from .noop import noop
from .pytorchwrapper import PyTorchRNNWrapper
from .with_padded import with_padded

_GATES = 4


@registry.layers("LSTM.v1")
def LSTM(
    nO: int | None = None,
    nI: int | None = None,
    *,
    bi: bool = False,
    depth: int = 1,
    dropout: float = 0.0,
    init_W: Callable | None = None,
    init_b: Callable | None = None,
) -> Model[Padded, Padded]:
    """`depth` LSTM layers. With `bi`, each direction gives half of nO.

    Dropout falls on the weights, not on the activations.
    """
    if depth < 1:
        raise ValueError(f"LSTM depth must be at least 1, got {depth}.")
    dirs = 2 if bi else 1
    return Model(
        "lstm",
        forward,
        init=partial(init, init_W or glorot_uniform_init, init_b or zero_init),
        params=dict.fromkeys(("LSTM", "HC0")),
        dims={"nO": nO, "nI": nI, "depth": depth, "dirs": dirs},
        attrs={"registry_name": "LSTM.v1", "dropout_rate": dropout},
    )


@registry.layers("PyTorchLSTM.v1")
def PyTorchLSTM(
    nO: int, nI: int, *, bi: bool = False, depth: int = 1, dropout: float = 0.0
) -> Model[Padded, Padded]:
    """A wrapped `torch.nn.LSTM`. As in thinc, its backward direction reads the padding."""
    if depth == 0:
        return noop()
    options: Any = {
        "dropout": dropout,
        "bidirectional": bi,
        "device": "cpu",
        "dtype": torch.float32,
    }
    with ordinary_mode():
        module = torch.nn.LSTM(nI, nO // 2 if bi else nO, depth, **options)
    layer = PyTorchRNNWrapper(module)
    for name, size in ("nO", nO), ("nI", nI):
        layer.set_dim(name, size)
    return with_padded(layer)


def _hidden_width(nO: int, dirs: int) -> int:
    if nO % dirs:
        warn_caller(f"Each direction gives half of nO, so an nO of {nO} gives width {nO - 1}.")
    return nO // dirs


def init(init_W: Callable, init_b: Callable, model: Model, X: Any = None, Y: Any = None) -> None:
    infer_dims(model, X, Y)
    ops, depth, dirs = model.ops, model.get_dim("depth"), model.get_dim("dirs")
    nH = _hidden_width(model.get_dim("nO"), dirs)
    blocks = [
        (init_W if columns else init_b)(ops, (nH, *columns)).reshape(-1)
        for _, *columns in weight_shapes(depth, dirs, nH, model.get_dim("nI"))
        for _ in range(_GATES)
    ]
    model.set_param("LSTM", ops.xp.concatenate(blocks))
    model.set_param("HC0", ops.alloc((2, depth, dirs, nH)))


def forward(model: Model, Xp: Padded, is_train: bool) -> tuple[Padded, Callable]:
    ops, stored, (H0, C0) = model.ops, model.get_param("LSTM"), model.get_param("HC0")
    take, put, dropout = boundary(ops).take, boundary(ops).put, Eager(model, is_train)
    weights, sizes = shared_dropout(dropout, stored, stored), _checks.host_lengths(Xp.size_at_t)
    layout, given = Xp.data.shape[:2], shallow_copy(Xp)
    live = ops.asarray(numpy.arange(layout[1]) < sizes[:, None])  # Which cells aren't padding.
    X = take(ops.asarray(Xp.data), live) if sizes.any() else ops.alloc2f(0, model.get_dim("nI"))
    arguments = weights, H0, C0, X, sizes

    def padded(packed: Array) -> Padded:
        data = ops.alloc((*layout, packed.shape[1]), dtype=packed.dtype)
        return with_data(given, put(data, live, packed))

    if is_train:
        Y, state = ops.lstm_forward_training(*arguments)
    else:
        Y, state = ops.lstm_forward_inference(*arguments), None

    def backprop(dYp: Padded) -> Padded:
        kept = state or ops.lstm_forward_training(*arguments)[1]
        dY = take(ops.asarray(dYp.data), live) if len(X) else ops.alloc2f(0, H0[0].size)
        dX, d_weights = ops.backprop_lstm(dY, sizes, weights, kept)
        model.inc_grad("LSTM", dropout.backprop(d_weights))
        return padded(dX)

    return padded(Y), backprop


def _exportable(X: Tensor, weights: Tensor, HC0: Tensor, lengths: Tensor) -> Tensor:
    steps = None if torch.compiler.is_compiling() else size_from(lengths.max())
    return kernels.lstm(weights, HC0[1], HC0[0], X, sent(lengths, X.device), steps)


def _by_step(lengths: Array) -> tuple[Array, list[int]]:
    """The rows in the order of a Padded's steps, and how many each step has."""
    order = lengths.argsort(kind="stable")[::-1]
    sizes = running_at_each_step(lengths, lengths.max())
    step = numpy.repeat(numpy.arange(len(sizes)), sizes)
    rank = numpy.arange(len(step)) - (sizes.cumsum() - sizes)[step]
    return (lengths.cumsum() - lengths)[order][rank] + step, sizes.tolist()


def _record(_: Any, X: Tensor, weights: Tensor, HC0: Tensor, lengths: Tensor) -> Recorded:
    rows, sizes = _by_step(lengths.numpy())
    pack, unpack = sent(torch.from_numpy(numpy.stack((rows, rows.argsort()))), X.device).unbind()
    Y, state = packed_lstm.lstm(weights, HC0[1], HC0[0], X.index_select(0, pack), sizes)

    def backprop(dY: Tensor) -> tuple[Tensor, Tensor]:
        dX, d_weights = packed_lstm.backprop_lstm(dY.index_select(0, pack), weights, state, sizes)
        return dX.index_select(0, unpack), d_weights

    return Y.index_select(0, unpack), backprop


_METHODS = "lstm_forward_training", "lstm_forward_inference", "backprop_lstm"
_LSTM = Operation("lstm", _exportable, _record, stands_for=_METHODS, fast=result_of(_record))


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    data = g.floats(g.sequences(X, "padded").data)
    weights, HC0 = g.param("LSTM", 1), g.param("HC0", 4)
    pair, depth, dirs, nH = HC0.shape
    needed = sum(map(math.prod, weight_shapes(depth, dirs, nH, data.width)))
    g.require(pair == 2 and weights.width == needed, "its weights don't fit its input")
    inputs = data, shared_dropout(g, weights, weights), HC0, X.lengths
    return X.with_data(g.add_rows(_LSTM, *inputs, width=dirs * nH))
