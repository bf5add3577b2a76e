"""Handing arrays to users' torch code, and taking its tensors back."""

import torch

from .._bridge import Array, copied_tensor, shared_tensor
from ._devices import get_torch_default_device
from .cupy_ops import CupyOps
from .numpy_ops import NumpyOps
from .ops import Ops


def xp2torch(
    xp_tensor: Array, requires_grad: bool = False, device: torch.device | None = None
) -> torch.Tensor:
    """The array as a tensor on `device`, which defaults to the current backend's.

    Memory is shared, unless the array is read-only, reversed, byte-swapped or on another device.
    """
    tensor = shared_tensor(xp_tensor)
    if tensor is None:
        tensor = copied_tensor(xp_tensor)
    tensor = tensor.to(get_torch_default_device() if device is None else device)
    return tensor.requires_grad_(requires_grad)


def torch2xp(torch_tensor: torch.Tensor, *, ops: Ops | None = None) -> Array:
    """The tensor as an array of `ops`, or else of the backend that goes with its device."""
    if ops is None:
        ops = CupyOps() if torch_tensor.is_cuda else NumpyOps()
    return ops.asarray(torch_tensor)
