"""Choosing between the CPU and a GPU."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch

from .. import compat
from .._arrays.lookup import reason_not_to_use_mps
from .._arrays.naming import SIMULATED
from ._cupy_allocators import cupy_pytorch_allocator, cupy_tensorflow_allocator
from ._current import get_current_ops, get_ops, set_current_ops
from .cupy_ops import CupyOps
from .mps_ops import MPSOps
from .torch_ops import TorchOps

# cupy's memory pools by allocator, where spacy-loggers looks for them. All contexts share the dict.
context_pools: ContextVar[dict[str, Any]] = ContextVar("context_pools", default={})  # noqa: B039


def _gpu_kind() -> str | None:
    """A simulated accelerator named in TORCHINC_DEVICE counts as the GPU."""
    named = os.environ.get("TORCHINC_DEVICE")
    if named in SIMULATED:
        return named
    # Unlike `compat`'s flag, this asks CUDA itself, which says no if the driver is too old.
    return "cuda" if torch.cuda.is_available() else "mps" if compat.has_torch_mps_gpu else None


def gpu_is_available() -> bool:
    kind = _gpu_kind()
    return not reason_not_to_use_mps() if kind == "mps" else kind is not None


def gpu_ops(gpu_id: int) -> TorchOps:
    """The backend for a GPU, or a ValueError that says what was found and what to install."""
    kind = _gpu_kind() or ("mps" if sys.platform == "darwin" else "cuda")
    if kind == "cuda":
        return TorchOps(f"cuda:{gpu_id}")
    if _gpu_kind() == "mps" and (reason := reason_not_to_use_mps()):
        raise ValueError(f"Cannot use the GPU: {reason}")
    if gpu_id != 0:
        raise ValueError(f"Cannot use GPU {gpu_id}: '{kind}' has only GPU 0.")
    return MPSOps() if kind == "mps" else TorchOps(kind)


def require_cpu() -> bool:
    set_current_ops(get_ops("cpu"))
    return True


def require_gpu(gpu_id: int = 0) -> bool:
    """Make new models use the GPU, or raise ValueError. It needs only torch."""
    set_active_gpu(gpu_id)
    set_current_ops(gpu_ops(gpu_id))
    return True


def prefer_gpu(gpu_id: int = 0) -> bool:
    """Make new models use the GPU if there is one, and say whether there is."""
    return gpu_is_available() and require_gpu(gpu_id)


def set_active_gpu(gpu_id: int) -> torch.device:
    """Select the GPU in torch, in cupy if it is there, and in a current backend on CUDA."""
    ops = gpu_ops(gpu_id)
    if ops.device.type == "cuda":
        torch.cuda.set_device(gpu_id)
        if compat.has_cupy_gpu:
            compat.cupy.cuda.Device(gpu_id).use()
        if type(get_current_ops()) is TorchOps and get_torch_default_device().type == "cuda":
            set_current_ops(ops)
    return ops.device


def get_torch_default_device() -> torch.device:
    """The current backend's device, where wrapped PyTorch modules go."""
    return get_current_ops()._boundary.device


def set_gpu_allocator(allocator: str) -> None:
    """Have cupy take its memory from "pytorch" or "tensorflow", so that neither hoards it.

    Only CupyOps has any use for this: the other backends have just torch's pool.
    """
    routes = {"pytorch": use_pytorch_for_gpu_memory, "tensorflow": use_tensorflow_for_gpu_memory}
    if allocator not in routes:
        raise ValueError(
            f"Invalid 'gpu_allocator' argument: '{allocator}'. Use one of {[*routes]}."
        )
    routes[allocator]()


def use_pytorch_for_gpu_memory() -> None:
    _route_cupy_memory("pytorch", cupy_pytorch_allocator)


def use_tensorflow_for_gpu_memory() -> None:
    compat.enable_tensorflow()
    _route_cupy_memory("tensorflow", cupy_tensorflow_allocator)


def _route_cupy_memory(name: str, allocator: Callable[[int], Any]) -> None:
    if compat.has_cupy_gpu and isinstance(get_current_ops(), CupyOps):
        cuda = compat.cupy.cuda
        cuda.set_allocator(context_pools.get().setdefault(name, cuda.MemoryPool(allocator)).malloc)
