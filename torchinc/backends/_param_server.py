"""The store behind a model's parameters and gradients."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from torch import Tensor

from .._arrays.bridge import Array
from .._plumbing.warning import warn_caller
from ..kernels.elementwise import add_
from ..kernels.memory import raising_memory_error
from . import _checks
from ._current import ops_of

KeyT = tuple[int, str]


def _fitted(name: str, gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A gradient of another shape than its parameter's, as thinc's optimizers would read it."""
    # A bias's gradient often comes as (1, nO), which is no mistake.
    if gradient.squeeze().shape == tuple(size for size in shape if size != 1):
        return gradient.reshape(shape)
    is_flat = gradient.numel() == math.prod(shape)
    label = f"the gradient of {name}"
    fitted = gradient.reshape(shape) if is_flat else _checks.broadcast_to(label, gradient, shape)
    warn_caller(f"Expected {label} to have shape {tuple(shape)}, got {tuple(gradient.shape)}.")
    return fitted


class ParamServer:
    """Arrays keyed by (model id, name). With a `proxy`, they live wherever it keeps them."""

    def __init__(
        self,
        params: Mapping[KeyT, Array] = MappingProxyType({}),
        grads: Mapping[KeyT, Array] = MappingProxyType({}),
        *,
        proxy: Any = None,
    ) -> None:
        self._params = dict(params)
        self._grads = dict(grads)
        self.proxy = proxy
        self._views: dict[str, tuple] = {}  # By name, for `float32_params`.

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_views"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _views={})

    @property
    def param_keys(self) -> tuple[KeyT, ...]:
        return tuple(self._params)

    @property
    def grad_keys(self) -> tuple[KeyT, ...]:
        return tuple(key for key in self._params if key in self._grads)

    def has_param(self, model_id: int, name: str) -> bool:
        return (model_id, name) in self._params

    def has_grad(self, model_id: int, name: str) -> bool:
        return (model_id, name) in self._grads

    def get_param(self, model_id: int, name: str) -> Array:
        if self.proxy is not None:
            self._params[model_id, name] = self.proxy.get_param(model_id, name)
        return self._params[model_id, name]

    def get_grad(self, model_id: int, name: str) -> Array:
        return self._grads[model_id, name]

    def set_param(self, model_id: int, name: str, value: Array) -> None:
        if self.proxy is not None:
            self.proxy.set_param(model_id, name, value)
        if self._params.get((model_id, name)) is not value:
            self._views.pop(name, None)
        self._params[model_id, name] = value

    def set_grad(self, model_id: int, name: str, value: Array) -> None:
        if self.proxy is None:
            self._grads[model_id, name] = value
        else:
            self.proxy.set_grad(model_id, name, value)

    @raising_memory_error
    def inc_grad(self, model_id: int, name: str, value: Array) -> None:
        """Add to the gradient, which takes the shape and dtype of its parameter."""
        if self.proxy is not None:
            self.proxy.inc_grad(model_id, name, value)
            return
        key = model_id, name
        held = self._grads.get(key, 0)
        is_array = bool(getattr(held, "shape", ()))  # `set_grad(name, 0.0)` also clears a gradient.
        like: Array = held if is_array else self._params.get(key, value)
        ops = ops_of(like)
        like = like if hasattr(like, "shape") else ops.asarray(like)
        increment = ops._boundary.tensor(value)
        if increment.shape != like.shape:
            increment = _fitted(name, increment, like.shape)
        if not is_array:
            self._grads[key] = ops.xp.full(like.shape, held, dtype=ops.asarray(like).dtype.name)
        (self._grads[key],) = ops._boundary.update(
            [self._grads[key]], lambda dW: add_(dW, increment)
        )

    def _discard_grad(self, key: KeyT) -> None:
        self._grads.pop(key, None)

    def _renumbered(self, old_id: int, new_id: int) -> "ParamServer":
        """A store of the same arrays, for a model whose id has changed."""

        def moved(arrays: dict[KeyT, Array]) -> dict[KeyT, Array]:
            return {(new_id, name): array for (id_, name), array in arrays.items() if id_ == old_id}

        return ParamServer(moved(self._params), moved(self._grads), proxy=self.proxy)
