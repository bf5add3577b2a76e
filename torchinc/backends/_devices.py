"""Choosing between the CPU and a GPU."""

from contextvars import ContextVar
from typing import Any

import torch

from .. import compat
from .._other_frameworks import use_tensorflow_for_gpu_memory
from ._current import get_current_ops, get_ops, set_current_ops
from .cupy_ops import CupyOps
from .mps_ops import MPSOps

# cupy's memory pools by allocator, where spacy-loggers looks for them. All contexts share the dict.
context_pools: ContextVar[dict[str, Any]] = ContextVar("context_pools", default={})  # noqa: B039


def gpu_is_available() -> bool:
    return compat.has_gpu


def require_cpu() -> bool:
    set_current_ops(get_ops("cpu"))
    return True


def require_gpu(gpu_id: int = 0) -> bool:
    """Make new models use the GPU, or raise ValueError."""
    if compat.has_cupy_gpu:
        set_active_gpu(gpu_id)
        set_current_ops(CupyOps(device_id=gpu_id))
    elif compat.has_torch_mps_gpu:
        set_current_ops(MPSOps())
    elif compat.has_torch_cuda_gpu:
        raise ValueError("Cannot use GPU, CuPy is not installed")
    else:
        raise ValueError(f"No GPU devices detected: torch {torch.__version__} sees no CUDA or MPS.")
    return True


def prefer_gpu(gpu_id: int = 0) -> bool:
    """Make new models use the GPU if there is one, and say whether there is."""
    return gpu_is_available() and require_gpu(gpu_id)


def cupy_device(gpu_id: int) -> Any:
    if not compat.has_cupy_gpu:
        raise ValueError("No CUDA GPU devices detected. It takes cupy and a CUDA build of torch.")
    return compat.cupy.cuda.Device(gpu_id)


def set_active_gpu(gpu_id: int) -> Any:
    """Select a CUDA device in both cupy and torch. Returns cupy's device."""
    device = cupy_device(gpu_id)
    device.use()
    torch.cuda.set_device(gpu_id)
    return device


def get_torch_default_device() -> torch.device:
    """The device on which the current backend puts wrapped PyTorch modules."""
    ops = get_current_ops()
    return torch.device("mps") if isinstance(ops, MPSOps) else ops._device


def set_gpu_allocator(allocator: str) -> None:
    """Have cupy take its memory from "pytorch", so that the two don't hoard it from each other."""
    routes = {"pytorch": use_pytorch_for_gpu_memory, "tensorflow": use_tensorflow_for_gpu_memory}
    if allocator not in routes:
        raise ValueError(
            f"Invalid 'gpu_allocator' argument: '{allocator}'. Use one of {[*routes]}."
        )
    routes[allocator]()


def use_pytorch_for_gpu_memory() -> None:
    if compat.has_cupy_gpu and isinstance(get_current_ops(), CupyOps):
        cuda = compat.cupy.cuda
        pool = context_pools.get().setdefault("pytorch", cuda.MemoryPool(_allocate_in_torch))
        cuda.set_allocator(pool.malloc)


def _allocate_in_torch(size: int) -> Any:
    cuda = compat.cupy.cuda
    owner = torch.empty(max(size, 1), dtype=torch.uint8, device=CupyOps()._device)
    return cuda.MemoryPointer(cuda.UnownedMemory(owner.data_ptr(), size, owner), 0)
