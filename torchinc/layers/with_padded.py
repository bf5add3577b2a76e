"""Running a layer for Padded on any batch of sequences."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .._arrays.bridge import is_array
from ..backends import Ops
from ..config import registry
from ..model import Model
from ..types import Floats3d, Ints1d, List2d, Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import from_list, through, to_list
from ._dims import dims_of, initialize_child
from ._forms import runs_child_on

PaddedData = tuple[Floats3d, Ints1d, Ints1d, Ints1d]
SeqT = TypeVar("SeqT", bound=Padded | Ragged | List2d | Floats3d | PaddedData)


@registry.layers("with_padded.v1")
def with_padded(layer: Model[Padded, Padded]) -> Model[SeqT, SeqT]:
    """Takes a list, a Ragged, a Padded, its four fields, or a (steps, seqs, width) array."""
    name = f"with_padded({layer.name})"
    return Model(name, forward, init=init, dims=dims_of(layer), layers=[layer])


def _is_fields(batch: Any) -> bool:
    return isinstance(batch, tuple) and len(batch) == 4 and all(map(is_array, batch))


def _as_padded(ops: Ops, batch: Any) -> Padded:
    if isinstance(batch, Padded):
        return batch
    if is_array(batch):
        steps, seqs = batch.shape[:2]
        return Padded(batch, *map(ops.asarray1i, ([seqs] * steps, [steps] * seqs, range(seqs))))
    return Padded(*batch) if _is_fields(batch) else ops.list2padded(to_list(ops, batch))


def forward(model: Model, Xseq: SeqT, is_train: bool) -> tuple[SeqT, Callable]:
    layer = model.layers[0]
    if isinstance(Xseq, Padded):
        return layer(Xseq, is_train)

    given = shallow_copy(Xseq)

    def outwards(Yp: Padded) -> Any:
        if _is_fields(given):
            return Yp.data, Yp.size_at_t, Yp.lengths, Yp.indices
        return Yp.data if is_array(given) else from_list(layer.ops, to_list(layer.ops, Yp), given)

    return through(layer, Xseq, is_train, partial(_as_padded, layer.ops), outwards)


runs_child_on(forward, "padded", "3d")


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, partial(_as_padded, model.ops))
