"""Running a layer for Ragged on any batch of sequences."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..backends import Ops
from ..config import registry
from ..model import Model
from ..types import Array2d, Ints1d, ListXd, Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import NUMPY_OPS as NUMPY_OPS
from ._batches import from_list, through, to_list, to_ragged
from ._dims import initialize_child
from ._forms import runs_child_on

RaggedData = tuple[Array2d, Ints1d]
SeqT = TypeVar("SeqT", bound=Padded | Ragged | ListXd | RaggedData)


@registry.layers("with_ragged.v1")
def with_ragged(layer: Model[Ragged, Ragged]) -> Model[SeqT, SeqT]:
    """Takes a list, a Padded, a Ragged or a (data, lengths) tuple, and gives the same back."""
    return Model(f"with_ragged({layer.name})", forward, init=init, layers=[layer])


def _is_fields(batch: Any) -> bool:
    return isinstance(batch, tuple) and len(batch) == 2


def _as_ragged(ops: Ops, batch: Any) -> Ragged:
    if isinstance(batch, Ragged):
        return batch
    return Ragged(*batch) if _is_fields(batch) else to_ragged(ops, to_list(ops, batch))


def forward(model: Model, Xseq: SeqT, is_train: bool) -> tuple[SeqT, Callable]:
    layer = model.layers[0]
    if isinstance(Xseq, Ragged):
        return layer(Xseq, is_train)

    given = shallow_copy(Xseq)

    def outwards(Yr: Ragged) -> Any:
        if _is_fields(given):
            return Yr.data, Yr.lengths
        return from_list(layer.ops, to_list(layer.ops, Yr), like=given)

    return through(layer, Xseq, is_train, partial(_as_ragged, layer.ops), outwards)


runs_child_on(forward, "ragged")


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, partial(_as_ragged, model.ops))
