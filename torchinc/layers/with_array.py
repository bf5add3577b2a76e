"""Running a layer for arrays on any batch."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._arrays.bridge import Array
from ..config import registry
from ..model import Model
from ..types import ArrayXd, ListXd, Padded, Ragged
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
        return through(layer, Xseq, is_train, inwards, lambda Y: with_data(Xseq, Y))
    return layer(Xseq, is_train)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    layer = model.layers[0]
    initialize_child(model, X, Y, lambda batch: as_array(layer.ops, batch))
    inherit_dims(model, layer, *layer.dim_names)
