"""Handing arrays to users' torch code, and taking its tensors back."""

import torch

from .._arrays.array import DeviceArray
from .._arrays.bridge import Array, as_tensor, writable_tensor
from .._arrays.dtypes import moved
from .._arrays.lookup import find_device
from .._startup.threads.count import before_computing
from ..kernels.modes import ordinary_mode
from ._current import get_current_ops
from ._devices import get_torch_default_device
from .numpy_ops import NumpyOps
from .ops import Ops
from .torch_ops import ops_on_device


def xp2torch(
    xp_tensor: Array, requires_grad: bool = False, device: torch.device | None = None
) -> torch.Tensor:
    """Anything with `__dlpack__` as a tensor on `device`, which defaults to the current backend's.

    Memory is shared, unless the array is read-only, reversed, byte-swapped or on another device.
    """
    before_computing()
    target = get_torch_default_device() if device is None else find_device(device)
    if isinstance(xp_tensor, DeviceArray):
        xp_tensor._forget_range()
    with ordinary_mode():
        return moved(writable_tensor(xp_tensor), target).detach().requires_grad_(requires_grad)


def torch2xp(torch_tensor: torch.Tensor, *, ops: Ops | None = None) -> Array:
    """The tensor as an array of `ops`, or of a backend on its device, ideally the current."""
    if ops is None:
        ops, tensor = get_current_ops(), as_tensor(torch_tensor)
        if ops._boundary.device != tensor.device:
            ops = NumpyOps() if tensor.is_cpu else ops_on_device(tensor.device)
    return ops.asarray(torch_tensor)
