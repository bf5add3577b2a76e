"""Allocators that take cupy's memory from another library's pool."""

from typing import Any

import torch

from .. import compat
from .cupy_ops import CupyOps


def _pointer_to(owner: torch.Tensor, size: int) -> Any:
    cuda = compat.cupy.cuda
    return cuda.MemoryPointer(cuda.UnownedMemory(owner.data_ptr(), size, owner), 0)


def cupy_pytorch_allocator(size_in_bytes: int) -> Any:
    owner = torch.empty(max(size_in_bytes, 1), dtype=torch.uint8, device=CupyOps()._boundary.device)
    return _pointer_to(owner, size_in_bytes)


def cupy_tensorflow_allocator(size_in_bytes: int) -> Any:
    tf = compat.tensorflow
    with tf.device(f"GPU:{CupyOps()._boundary.device.index}"):
        block = tf.zeros(size_in_bytes // 4 + 1, tf.float32)
    return _pointer_to(torch.from_dlpack(tf.experimental.dlpack.to_dlpack(block)), size_in_bytes)
