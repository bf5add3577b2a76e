"""The backends, and which of them is in use."""

from ..compat import has_cupy
from ._current import (
    context_ops,
    contextvars_eq_thread_ops,
    get_array_ops,
    get_current_ops,
    get_ops,
    set_current_ops,
    use_ops,
)
from ._devices import (
    context_pools,
    set_gpu_allocator,
    use_pytorch_for_gpu_memory,
    use_tensorflow_for_gpu_memory,
)
from ._param_server import ParamServer
from .cupy_ops import CupyOps
from .mps_ops import MPSOps
from .numpy_ops import NumpyOps
from .ops import Ops
from .torch_ops import TorchOps

__all__ = [
    "use_tensorflow_for_gpu_memory",
    "has_cupy",
    "context_ops",
    "contextvars_eq_thread_ops",
    "get_array_ops",
    "get_current_ops",
    "get_ops",
    "set_current_ops",
    "use_ops",
    "context_pools",
    "set_gpu_allocator",
    "use_pytorch_for_gpu_memory",
    "ParamServer",
    "CupyOps",
    "MPSOps",
    "NumpyOps",
    "Ops",
    "TorchOps",
]
