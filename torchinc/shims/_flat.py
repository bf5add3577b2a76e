"""What the TensorFlow and MXNet shims share."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy

from .._arrays.bridge import Array, to_numpy
from .._plumbing.undoing import Swap
from .shim import Shim


class FlatShim(Shim):
    """As in thinc, the optimizer sees all the weights as one vector, and so clips them together."""

    _key_name: str

    def _get_weights(self) -> list[Array]:
        """Copies of the trainable weights, on the host."""
        raise NotImplementedError

    def _set_weights(self, weights: Sequence[Array]) -> None:
        raise NotImplementedError

    def _update(self, optimizer: Any, gradients: Sequence[Array]) -> None:
        if weights := self._get_weights():
            vectors = (numpy.concatenate(arrays, axis=None) for arrays in (weights, gradients))
            updated = optimizer((self.id, self._key_name), *vectors)[0]
            self._set_weights(_split_like(updated, weights))

    def _swaps(self, params: Any) -> list[Swap]:
        if (flat := params.get((self.id, self._key_name))) is None:
            return []
        originals = self._get_weights()
        return [Swap(self._set_weights, _split_like(flat, originals), originals)]


def _split_like(flat: Array, like: Sequence[Array]) -> list[Array]:
    parts = numpy.split(to_numpy(flat), list(accumulate(each.size for each in like[:-1])))
    return [new.reshape(old.shape).astype(old.dtype) for new, old in zip(parts, like)]
