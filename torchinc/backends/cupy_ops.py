"""A backend whose callers see cupy arrays, which cross to torch through DLPack."""

from typing import Any

import torch

from .._arrays.bridge import Array, has_dlpack, is_cupy_array, to_numpy, writable_tensor
from ..compat import cupy
from ..config import registry
from ..types import DeviceTypes, DTypes
from ._boundary import Boundary
from ._kinds import register_backend
from .ops import Ops

adam_kernel = None  # As in thinc without cupy. `Ops.adam` runs in torch.


@registry.ops("CupyOps")
class CupyOps(Ops):
    """It can be imported and built without cupy, in which case `xp` is None."""

    name = "cupy"
    _is_generic = False
    xp = cupy

    def __init__(self, device_type: DeviceTypes = "gpu", device_id: int = 0, **kwargs: Any) -> None:
        super().__init__(device_type, device_id)

    @property
    def _boundary(self) -> Boundary:
        # cupy tells torch its current stream, which torch makes wait for the kernel.
        return Boundary(torch.device("cuda", _require_cupy().cuda.Device().id), cupy.from_dlpack)

    def asarray(self, data: Any, dtype: DTypes | None = None) -> Array:
        if has_dlpack(data) and not is_cupy_array(data):
            tensor = writable_tensor(data)
            data = self._boundary.array(tensor) if tensor.is_cuda else to_numpy(tensor)
        return _require_cupy().asarray(data, dtype=dtype)


def _require_cupy() -> Any:
    if cupy is None:
        raise ImportError("CupyOps needs cupy. Install the build for your CUDA, e.g. cupy-cuda13x.")
    return cupy


if cupy is not None:
    register_backend(cupy.ndarray, lambda array: CupyOps())
