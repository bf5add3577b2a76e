"""Running a layer for arrays on any batch."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

from .._arrays.bridge import Array
from .._graph import Batch, Builder, Operation, Value, lowering
from .._graph.ir import OBJECTS
from .._graph.operations import Recorded
from ..config import registry
from ..kernels import packing
from ..kernels.cpu import packing as eager
from ..model import Model
from ..types import ArrayXd, ListXd, Padded, Ragged
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import as_array, through, with_data
from ._dims import dims_of, inherit_dims, initialize_child
from ._packing import CONVERSIONS

SeqT = TypeVar("SeqT", bound=Padded | Ragged | ListXd | tuple[ArrayXd, ...] | ArrayXd)
ArrayTXd = TypeVar("ArrayTXd", bound=ArrayXd)


@registry.layers("with_array.v1")
def with_array(layer: Model[ArrayTXd, Any], pad: int = 0) -> Model[SeqT, SeqT]:
    """Give the layer a batch's data as one array, and put its output in the batch's form.

    A list is flattened, with `pad` rows of zeros around each sequence. A Padded gives 3-d data.
    """
    return wrap(layer, pad, forward, init)


def wrap(layer: Model, pad: int, forward: Callable, init: Callable) -> Model:
    name, attrs = f"with_array({layer.name})", {"pad": pad}
    return Model(name, forward, init=init, dims=dims_of(layer), layers=[layer], attrs=attrs)


def forward(model: Model, Xseq: SeqT, is_train: bool) -> tuple[SeqT, Callable]:
    layer, pad = model.layers[0], model.attrs["pad"]

    def inwards(batch: Any) -> Array:
        return as_array(layer.ops, batch, pad)

    if isinstance(Xseq, list | tuple):
        lengths = list(map(len, Xseq))
        return through(
            layer, Xseq, is_train, inwards, lambda Y: layer.ops.unflatten(Y, lengths, pad)
        )
    if isinstance(Xseq, Ragged | Padded):
        return through(layer, Xseq, is_train, inwards, lambda Y: with_data(Xseq, Y))
    return layer(Xseq, is_train)


def _add_gaps(X: Tensor, lengths: Tensor, pad: int) -> Tensor:
    gaps: Any = (lengths > 0).sum().item() + 1  # The lengths are on the host.
    return packing.add_gaps(X, lengths.to(X.device), pad, X.shape[0] + pad * gaps)


def _drop_gaps(Y: Tensor, lengths: Tensor, pad: int) -> Tensor:
    rows: Any = lengths.sum().item()
    return packing.drop_gaps(Y, lengths.to(Y.device), pad, rows)


def _gap_operation(name: str, traced: Callable, move: Callable, move_back: Callable) -> Operation:
    def record(X: Tensor, lengths: Tensor, pad: int) -> Recorded:
        return move(X, lengths, pad), lambda dY: (move_back(dY, lengths, pad),)

    return Operation(name, traced, record, move)


_ADD_GAPS = _gap_operation("add_gaps", _add_gaps, eager.add_gaps, eager.drop_gaps)
_DROP_GAPS = _gap_operation("drop_gaps", _drop_gaps, eager.drop_gaps, eager.add_gaps)


@lowering(forward, *CONVERSIONS)
def lower_on_rows(graph: Builder, X: Batch) -> Batch:
    if isinstance(X, Value) and X.dtype != OBJECTS:
        return graph.child(0, X)
    _, data, lengths = graph.sequences(X, "list", "ragged")
    pad = graph.count("pad") if X.form == "list" else 0
    if not pad:
        return X.with_data(graph.same_rows(graph.child(0, data), data))
    spaced = Value(data.dtype, object(), data.shape)
    (spaced,) = graph.add(_ADD_GAPS, [data, lengths], spaced, pad=pad)
    Y = graph.same_rows(graph.child(0, spaced), spaced)
    outputs = graph.add(_DROP_GAPS, [Y, lengths], Value(Y.dtype, data.rows, Y.shape), pad=pad)
    return X.with_data(outputs[0])


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    layer = model.layers[0]
    initialize_child(model, X, Y, lambda batch: as_array(layer.ops, batch))
    inherit_dims(model, layer, *layer.dim_names)
