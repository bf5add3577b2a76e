"""Running a layer for arrays on any batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .._arrays.bridge import Array
from .._graph import OBJECTS, Batch, Tracer, Value, traced_as
from .._graph.operations import ADD_GAPS, DROP_GAPS
from ..config import registry
from ..model import Model
from ..types import ArrayXd, ListXd, Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import as_array, through, with_data
from ._dims import dims_of, inherit_dims, initialize_child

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
        return through(layer, Xseq, is_train, inwards, partial(with_data, shallow_copy(Xseq)))
    return layer(Xseq, is_train)


@traced_as(forward)
def trace_on_rows(g: Tracer, X: Batch) -> Batch:
    if isinstance(X, Value) and X.dtype != OBJECTS:
        return g.child(0, X)
    _, data, lengths, _ = g.sequences(X, "list", "ragged")
    pad = g.count("pad") if X.form == "list" else 0
    if not pad:
        return X.with_data(g.same_rows(g.child(0, data), data))
    spaced = Value(data.dtype, object(), data.shape)
    (spaced,) = g.add(ADD_GAPS, [data, lengths], spaced, pad=pad)
    Y = g.same_rows(g.child(0, spaced), spaced)
    outputs = g.add(DROP_GAPS, [Y, lengths], Value(Y.dtype, data.batch_dim, Y.shape), pad=pad)
    return X.with_data(outputs[0])


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    layer = model.layers[0]
    initialize_child(model, X, Y, lambda batch: as_array(layer.ops, batch))
    inherit_dims(model, layer, *layer.dim_names)
