"""Words as hash keys."""

from collections.abc import Callable, Sequence

from ..config import registry
from ..model import Model
from ..types import Ints2d

InT = Sequence[Sequence[str]]
OutT = list[Ints2d]


@registry.layers("strings2arrays.v1")
def strings2arrays() -> Model[InT, OutT]:
    """Sequences of strings -> a (length, 1) array of uint64 hashes for each."""
    return Model("strings2arrays", forward)


def forward(
    model: Model, Xs: Sequence[Sequence[str]], is_train: bool
) -> tuple[list[Ints2d], Callable]:
    from murmurhash import hash_unicode  # No other layer needs this extension.

    keys = ([hash_unicode(word) % 2**64 for word in words] for words in Xs)
    return [model.ops.asarray(each, dtype="uint64").reshape(-1, 1) for each in keys], lambda dYs: []
