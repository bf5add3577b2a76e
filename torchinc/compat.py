"""Which optional libraries and devices are present."""

import importlib
from typing import Any

import torch
from packaging.version import Version

from ._startup import _incidental


def _optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, AttributeError):  # A cupy built for another numpy raises the latter.
        return None


def _cupy_finds_a_gpu() -> bool:
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except (RuntimeError, AttributeError):  # The driver is too old for it, or it lacks libraries.
        return False


has_torch = True
torch_version = Version(str(torch.__version__))
has_torch_cuda_gpu = has_torch_gpu = has_torch_amp = torch.cuda.device_count() > 0
has_torch_mps = torch.backends.mps.is_built()
has_torch_mps_gpu = torch.backends.mps.is_available()

cupy = _optional("cupy")
has_cupy = cupy is not None
cupyx = _optional("cupyx") if has_cupy else None
cublas = _optional("cupy.cublas") if has_cupy else None
cupy_version = Version(cupy.__version__ if has_cupy else "0.0.0")
cupy_from_dlpack = cupy.from_dlpack if has_cupy else None
# CupyOps computes in torch, so cupy is of use only on a GPU that both can use.
has_cupy_gpu = has_cupy and has_torch_cuda_gpu and torch.cuda.is_available() and _cupy_finds_a_gpu()
has_gpu = has_torch_cuda_gpu or has_torch_mps_gpu

os_signpost = _optional("os_signpost")
has_os_signpost = os_signpost is not None

# These two are imported only when asked for, as each takes seconds and may claim the GPU.
tensorflow: Any = None
mxnet: Any = None
h5py: Any = None
has_tensorflow = has_tensorflow_gpu = has_mxnet = False


def assert_pytorch_installed() -> None:
    """It always is: torchinc can't be imported without it."""


def _import_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, AttributeError) as error:
        advice = f"pip install 'torchinc[{name}]'"
        raise ImportError(
            f"This needs {name}, which can't be imported ({error}): {advice}"
        ) from error


def enable_tensorflow() -> None:
    """Import TensorFlow. Its wrapper and converters do so themselves."""
    global tensorflow, h5py, has_tensorflow, has_tensorflow_gpu
    if not has_tensorflow:
        tensorflow, h5py = _import_extra("tensorflow"), _optional("h5py")
        has_tensorflow, has_tensorflow_gpu = (
            True,
            bool(tensorflow.config.get_visible_devices("GPU")),
        )


def enable_mxnet() -> None:
    """Import MXNet. Its wrapper and converters do so themselves."""
    global mxnet, has_mxnet
    if not has_mxnet:
        mxnet, has_mxnet = _import_extra("mxnet"), True


assert_tensorflow_installed, assert_mxnet_installed = enable_tensorflow, enable_mxnet

__all__ = ["cupy", "cupyx", "torch", "tensorflow", "mxnet", "h5py", "os_signpost"]


_incidental.serve(__name__)
