"""Running a layer for lists of arrays on any batch of sequences."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..config import registry
from ..model import Model
from ..types import List2d, Padded, Ragged
from ..types._nested import shallow_copy
from ._batches import from_list, through, to_list
from ._dims import dims_of, initialize_child
from ._forms import runs_child_on

SeqT = TypeVar("SeqT", bound=Padded | Ragged | List2d)


@registry.layers("with_list.v1")
def with_list(layer: Model) -> Model[SeqT, SeqT]:
    name = f"with_list({layer.name})"
    return Model(name, forward, init=init, dims=dims_of(layer), layers=[layer])


def forward(model: Model, Xseq: SeqT, is_train: bool) -> tuple[SeqT, Callable]:
    layer = model.layers[0]
    outwards = partial(from_list, layer.ops, like=shallow_copy(Xseq))
    return through(layer, Xseq, is_train, partial(to_list, layer.ops), outwards)


runs_child_on(forward, "list")


def init(model: Model, X: Any = None, Y: Any = None) -> None:
    initialize_child(model, X, Y, partial(to_list, model.ops))
