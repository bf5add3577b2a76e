"""Gradient scaling for mixed-precision training."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..compat import has_torch_amp


class PyTorchGradScaler:
    """Magnifies gradients on their way through a half-precision module, so small ones survive.

    The scale shrinks by `backoff_factor` after a step that overflowed, and grows by `growth_factor`
    after `growth_interval` steps that didn't. When not `enabled`, the methods do nothing.
    """

    def __init__(
        self,
        enabled: bool = False,
        init_scale: float = 2.0**16,
        backoff_factor: float = 0.5,
        growth_factor: float = 2.0,
        growth_interval: int = 2000,
    ) -> None:
        self._enabled = enabled
        self._found_inf = False
        self._scale = torch.tensor([init_scale], dtype=torch.float32, device="cpu")
        self._backoff_factor = backoff_factor
        self._growth_factor = growth_factor
        self._growth_interval = growth_interval
        self._growth_tracker = torch.zeros(1, dtype=torch.int32, device="cpu")

    @property
    def found_inf(self) -> bool:
        """Whether a gradient has overflowed since the last `update`."""
        return self._found_inf

    def to_(self, device: Any) -> None:
        self._scale, self._growth_tracker = self._scale.to(device), self._growth_tracker.to(device)

    def scale(self, tensors: Tensor | Iterable[Tensor], inplace: bool = False) -> Any:
        """A tensor, or a list of them, times the scale."""
        if not self._enabled:
            return tensors
        if isinstance(tensors, Iterable) and not isinstance(tensors, Tensor):
            return [self._scaled(tensor, inplace) for tensor in tensors]
        return self._scaled(tensors, inplace)

    def _scaled(self, tensor: Any, inplace: bool) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"Gradient scaling takes a Tensor or several, got {type(tensor)}.")
        if not has_torch_amp:
            raise ValueError(
                "Gradient scaling is not supported here: it needs a CUDA GPU and torch>=1.9.0. "
                "Turn mixed_precision off."
            )
        if not tensor.is_cuda:
            raise ValueError(
                f"Gradient scaling is only supported for CUDA tensors. This one is on "
                f"{tensor.device}: turn mixed_precision off."
            )
        factor = self._scale.to(tensor.device)[0]
        if inplace:
            return tensor.mul_(factor)
        # As in thinc, half precision is widened. It couldn't even hold the default scale.
        return tensor.to(torch.promote_types(tensor.dtype, factor.dtype)) * factor

    def unscale(self, tensors: Iterable[Tensor]) -> bool:
        """Divide by the scale in place, and return `found_inf`."""
        if not self._enabled:
            return False
        groups = defaultdict(list)
        for tensor in tensors:
            groups[tensor.device, tensor.dtype].append(tensor)
        for (device, _), group in groups.items():
            inverse = self._scale.reciprocal().to(device)
            overflowed = torch.zeros_like(inverse)
            torch._amp_foreach_non_finite_check_and_unscale_(group, overflowed, inverse)
            self._found_inf |= bool(overflowed)
        return self._found_inf

    def update(self) -> None:
        """Adjust the scale. Call it after each optimizer step."""
        if self._enabled:
            overflowed = torch.full_like(self._scale, self._found_inf)
            policy = self._growth_factor, self._backoff_factor, self._growth_interval
            torch._amp_update_scale_(self._scale, self._growth_tracker, overflowed, *policy)
            self._found_inf = False
