"""The backend for Apple's GPUs."""

from ..config import registry
from .numpy_ops import NumpyOps


@registry.ops("MPSOps")
class MPSOps(NumpyOps):
    """Puts wrapped PyTorch modules on the GPU. As in thinc, other layers run on the CPU."""

    name = "mps"
