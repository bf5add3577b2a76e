"""The backend for any torch device."""

import functools
from typing import Any

import numpy
import torch

from .._arrays.array import DeviceArray
from .._arrays.bridge import Array, has_dlpack, writable_tensor
from .._arrays.lookup import default_device, find_device
from .._arrays.namespace import namespace_for
from .._arrays.naming import name_of
from ..config import registry
from ..types import DTypes
from ._boundary import Boundary, on_device
from ._kinds import register_backend
from .numpy_ops import NumpyOps
from .ops import Ops


@registry.ops("TorchOps")
class TorchOps(Ops):
    """Keeps weights, activations and gradients on a device: "cpu", "cuda[:n]", "mps", or the
    simulated "sim" and "sim-mps". The default is the first GPU, or else the CPU."""

    name = "torch"
    _is_generic = False
    cblas = NumpyOps.cblas  # spaCy's parser takes its steps on the host, whatever the backend.

    def __init__(self, device: str | torch.device | None = None) -> None:
        if numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0":
            found = numpy.__version__
            raise ImportError(f"TorchOps follows the rules of numpy 2.1 and later, not of {found}.")
        self.device = find_device(default_device() if device is None else device)
        self.xp = namespace_for(self.device)
        on_host = self.device.type == "cpu"
        super().__init__("cpu" if on_host else "gpu", -1 if on_host else self.device.index or 0)

    def __reduce__(self) -> tuple[Any, ...]:
        own = ("device", "xp", "device_type", "device_id")
        state = {name: value for name, value in vars(self).items() if name not in own}
        return _restore, (type(self), name_of(self.device), state)

    @property
    def _boundary(self) -> Boundary:
        return on_device(self.device)

    def asarray(self, data: Any, dtype: DTypes | None = None) -> Array:
        if has_dlpack(data) and not isinstance(data, DeviceArray):
            data = writable_tensor(data)
        return self.xp.asarray(data, dtype)


ops_on_device = functools.cache(TorchOps)
for _kind in DeviceArray, torch.Tensor:
    register_backend(_kind, lambda array: ops_on_device(array.device))


def _restore(cls: type[TorchOps], device: str, state: dict[str, Any]) -> Ops:
    """Unpickle the backend. Without its device it is NumpyOps, as its arrays are then numpy's.

    Pickles name this function, so it has to stay here.
    """
    ops = object.__new__(cls)
    try:
        TorchOps.__init__(ops, device)
    except ValueError:
        return NumpyOps()
    vars(ops).update(state)
    return ops
