"""Running a layer for 2-d arrays on any batch."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._graph import Batch, Sequences, Tracer, traced_as
from ..config import registry
from ..model import Model
from ..types import Array2d, List2d, Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import as_rows, through, with_data
from .with_array import forward as _forward_any_rank
from .with_array import init as _init_any_rank
from .with_array import trace_on_rows, wrap

SeqT = TypeVar("SeqT", bound=Padded | Ragged | List2d | Array2d)
ValT = TypeVar("ValT", bound=Array2d)


@registry.layers("with_array2d.v1")
def with_array2d(layer: Model[ValT, Any], pad: int = 0) -> Model[SeqT, SeqT]:
    """`with_array`, except that Ragged and Padded data is folded to two dimensions."""
    return wrap(layer, pad, forward, init)


def _folded(batch: Any) -> Any:
    if isinstance(batch, Padded):
        return as_rows(batch.data)
    return batch.data if isinstance(batch, Ragged) else batch


def forward(model: Model, Xseq: SeqT, is_train: bool) -> tuple[SeqT, Callable]:
    layer = model.layers[0]
    if isinstance(Xseq, Padded):
        layout, given = Xseq.data.shape[:2], shallow_copy(Xseq)
        return through(
            layer,
            Xseq,
            is_train,
            _folded,
            lambda Y: with_data(given, Y.reshape(*layout, Y.shape[1])),
        )
    if not isinstance(Xseq, Ragged):
        return _forward_any_rank(model, Xseq, is_train)
    Y, backprop = layer(Xseq.data, is_train)
    shape = Xseq.dataXd.shape
    return with_data(Xseq, Y), lambda dYr: with_data(dYr, backprop(dYr.dataXd).reshape(shape))


@traced_as(forward)
def _trace(g: Tracer, X: Batch) -> Batch:
    if isinstance(X, Sequences):
        g.require(X.data.shape, "its sequences are vectors")
        if X.form == "padded":  # A graph leaves out the padding, which nothing may depend on.
            return X.with_data(g.floats(g.rowwise_child(0, X.data)))
    return trace_on_rows(g, X)


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    _init_any_rank(model, _folded(X), _folded(Y))
