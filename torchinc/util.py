"""thinc's utilities, gathered from the modules that they belong to."""

from ._arrays.bridge import (
    copy_array,
    get_array_module,
    is_cupy_array,
    is_numpy_array,
    is_torch_array,
    is_torch_cuda_array,
    is_torch_gpu_array,
    is_torch_mps_array,
    is_xp_array,
    to_numpy,
)
from ._startup import _incidental
from ._storage.files import make_tempfile
from .backends._categorical import to_categorical
from .backends._conversion import torch2xp, xp2torch
from .backends._devices import (
    get_torch_default_device,
    gpu_is_available,
    prefer_gpu,
    require_cpu,
    require_gpu,
    set_active_gpu,
)
from .backends._foreign import (
    is_mxnet_array,
    is_mxnet_gpu_array,
    is_tensorflow_array,
    is_tensorflow_gpu_array,
    mxnet2xp,
    tensorflow2xp,
    xp2mxnet,
    xp2tensorflow,
)
from .backends._seeding import fix_random_seed
from .compat import (
    assert_mxnet_installed,
    assert_pytorch_installed,
    assert_tensorflow_installed,
    cupy,
    has_cupy,
    has_cupy_gpu,
    has_gpu,
    has_torch,
    has_torch_cuda_gpu,
    has_torch_mps,
    torch,
)
from .initializers import PartialT, partial
from .model._ranges import use_nvtx_range
from .types._nested import convert_recursive, get_width, iterate_recursive
from .types._validation import (
    DATA_VALIDATION,
    ArrayInfo,
    DataValidationError,
    data_validation,
    validate_fwd_input_output,
)

__all__ = [
    "ArrayInfo",
    "DATA_VALIDATION",
    "DataValidationError",
    "PartialT",
    "assert_mxnet_installed",
    "assert_pytorch_installed",
    "assert_tensorflow_installed",
    "convert_recursive",
    "copy_array",
    "cupy",
    "data_validation",
    "fix_random_seed",
    "get_array_module",
    "get_torch_default_device",
    "get_width",
    "gpu_is_available",
    "has_cupy",
    "has_cupy_gpu",
    "has_gpu",
    "has_torch",
    "has_torch_cuda_gpu",
    "has_torch_mps",
    "is_cupy_array",
    "is_mxnet_array",
    "is_mxnet_gpu_array",
    "is_numpy_array",
    "is_tensorflow_array",
    "is_tensorflow_gpu_array",
    "is_torch_array",
    "is_torch_cuda_array",
    "is_torch_gpu_array",
    "is_torch_mps_array",
    "is_xp_array",
    "iterate_recursive",
    "make_tempfile",
    "mxnet2xp",
    "partial",
    "prefer_gpu",
    "require_cpu",
    "require_gpu",
    "set_active_gpu",
    "tensorflow2xp",
    "to_categorical",
    "to_numpy",
    "torch",
    "torch2xp",
    "use_nvtx_range",
    "validate_fwd_input_output",
    "xp2mxnet",
    "xp2tensorflow",
    "xp2torch",
]


_incidental.serve(__name__)
