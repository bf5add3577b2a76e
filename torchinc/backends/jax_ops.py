"""A backend whose callers see JAX arrays, which cross to torch through DLPack."""

import functools
from collections.abc import Callable
from typing import Any

from .._arrays.bridge import Array
from .._arrays.jax_arrays import JaxArray, from_host, has_x64, is_jax_array, require_jax
from ..config import registry
from ..types import DeviceTypes, DTypes
from ._boundary import JAX, Boundary
from ._kinds import register_backend
from .numpy_ops import NumpyOps
from .ops import Ops

_HOST_OPS = NumpyOps()


def _on_host(method: Callable) -> Any:
    """NumpyOps' method, on views of the arrays.

    JAX would compile a program for each new shape, and nearly every batch of sequences has one.
    """

    @functools.wraps(method)
    def call(self: Ops, *args: Any, **kwargs: Any) -> Any:
        return JAX.with_numpy_indexing(method, _HOST_OPS, *args, **kwargs)

    return call


@registry.ops("JaxOps")
class JaxOps(Ops):
    """Computes on the CPU. Methods that would write to an array return a new one instead.

    Outside JAX's x64 mode, float64 becomes float32, and 64-bit integers become 32-bit ones. If one
    doesn't fit, that is an OverflowError.
    """

    name = "jax"
    _is_generic = False

    def __init__(
        self, device_type: DeviceTypes = "cpu", device_id: int = -1, **kwargs: Any
    ) -> None:
        if device_type != "cpu":
            raise ValueError(f"JaxOps runs on the CPU, got {device_type!r}. Use TorchOps on a GPU.")
        require_jax()
        super().__init__(device_type, device_id)

    @property
    def xp(self) -> Any:
        return require_jax().numpy

    @property
    def _boundary(self) -> Boundary:
        return JAX

    def asarray(self, data: Any, dtype: DTypes | None = None) -> Array:
        """Another library's array is copied, as its owner may go on to change it."""
        fits = is_jax_array(data) and (dtype is None or data.dtype == dtype)
        if fits and len(data.devices()) == 1 and (data.dtype.itemsize < 8 or has_x64()):
            return data
        return from_host(_HOST_OPS.asarray(data, dtype))

    alloc = _on_host(Ops.alloc)
    flatten = _on_host(Ops.flatten)
    unflatten = _on_host(Ops.unflatten)
    insert_into = _on_host(Ops.insert_into)
    pad = _on_host(Ops.pad)
    unpad = _on_host(Ops.unpad)
    list2padded = _on_host(Ops.list2padded)
    padded2list = _on_host(Ops.padded2list)
    reduce_first = _on_host(Ops.reduce_first)
    reduce_last = _on_host(Ops.reduce_last)
    backprop_reduce_first = _on_host(Ops.backprop_reduce_first)
    backprop_reduce_last = _on_host(Ops.backprop_reduce_last)
    ngrams = _on_host(Ops.ngrams)
    tile = _on_host(Ops.tile)


JaxOps._equivalents = dict(vars(JaxOps))
register_backend(JaxArray, lambda array: JaxOps())
