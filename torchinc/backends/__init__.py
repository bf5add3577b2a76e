"""The backends, and which of them is in use."""

from .._arrays.bridge import is_cupy_array
from .._startup import _incidental
from ..compat import assert_pytorch_installed, assert_tensorflow_installed, has_cupy
from ..config import registry
from ._cupy_allocators import cupy_pytorch_allocator, cupy_tensorflow_allocator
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
    get_torch_default_device,
    require_cpu,
    set_gpu_allocator,
    use_pytorch_for_gpu_memory,
    use_tensorflow_for_gpu_memory,
)
from ._param_server import ParamServer
from .cupy_ops import CupyOps
from .jax_ops import JaxOps
from .mps_ops import MPSOps
from .numpy_ops import NumpyOps
from .ops import Ops
from .torch_ops import TorchOps

__all__ = [
    "is_cupy_array",
    "assert_pytorch_installed",
    "assert_tensorflow_installed",
    "has_cupy",
    "registry",
    "cupy_pytorch_allocator",
    "cupy_tensorflow_allocator",
    "context_ops",
    "contextvars_eq_thread_ops",
    "get_array_ops",
    "get_current_ops",
    "get_ops",
    "set_current_ops",
    "use_ops",
    "context_pools",
    "get_torch_default_device",
    "require_cpu",
    "set_gpu_allocator",
    "use_pytorch_for_gpu_memory",
    "use_tensorflow_for_gpu_memory",
    "ParamServer",
    "CupyOps",
    "JaxOps",
    "MPSOps",
    "NumpyOps",
    "Ops",
    "TorchOps",
]


_incidental.serve(__name__)
