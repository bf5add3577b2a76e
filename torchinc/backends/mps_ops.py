"""The backend for Apple's GPUs."""

from typing import Any

from ..config import registry
from .torch_ops import TorchOps


@registry.ops("MPSOps")
class MPSOps(TorchOps):
    name = "mps"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """thinc's arguments are accepted, and change nothing."""
        super().__init__("mps")
