"""What the TensorFlow and MXNet shims share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy

from .._bridge import Array, to_numpy
from .shim import Shim


class FlatShim(Shim):
    """As in thinc, the optimizer sees all the weights as one vector, and so clips them together."""

    _key_name: str

    def _get_weights(self) -> list[Array]:
        """Copies of the trainable weights, on the host."""
        raise NotImplementedError

    def _set_weights(self, weights: Sequence[Array]) -> None:
        raise NotImplementedError

    def _set_flat_weights(self, flat: Array, like: Sequence[Array]) -> None:
        parts = numpy.split(to_numpy(flat), list(accumulate(each.size for each in like[:-1])))
        self._set_weights(
            [new.reshape(old.shape).astype(old.dtype) for new, old in zip(parts, like)]
        )

    def _update(self, optimizer: Any, gradients: Sequence[Array]) -> None:
        if weights := self._get_weights():
            vectors = (numpy.concatenate(arrays, axis=None) for arrays in (weights, gradients))
            self._set_flat_weights(optimizer((self.id, self._key_name), *vectors)[0], weights)

    @contextmanager
    def use_params(self, params: Any) -> Iterator[None]:
        """Use other weights within the block, such as `optimizer.averages`."""
        if (flat := params.get((self.id, self._key_name))) is None:
            yield
            return
        originals = self._get_weights()
        try:
            self._set_flat_weights(flat, originals)
            yield
        finally:
            self._set_weights(originals)
