"""The backend for Apple's GPUs."""

from typing import Any

from .. import compat
from .._arrays.lookup import reason_not_to_use_mps
from ..config import registry
from ..types import DeviceTypes
from .torch_ops import TorchOps


@registry.ops("MPSOps")
class MPSOps(TorchOps):
    name = "mps"

    def __init__(
        self, device_type: DeviceTypes = "cpu", device_id: int = -1, *, use_blis: bool = True
    ) -> None:
        """thinc's arguments are accepted, and change nothing."""
        super().__init__("mps")

    def __setstate__(self, state: Any) -> None:
        """For stock thinc's pickles. Their arrays are numpy's, which any device can read."""
        super().__init__(
            "mps" if compat.has_torch_mps_gpu and not reason_not_to_use_mps() else "cpu"
        )
