"""The default backend: callers see numpy arrays, and torch computes on views of them."""

import importlib
from functools import cache
from typing import Any

from ..config import registry
from ..types import DeviceTypes
from ._helpers import (
    add_gradient_noise,
    backprop_lstm,
    check_seq2col_lengths,
    cpu_clip_gradient,
    lstm_forward_training,
)
from .ops import Ops

__all__ = [
    "NumpyOps",
    "add_gradient_noise",
    "backprop_lstm",
    "check_seq2col_lengths",
    "cpu_clip_gradient",
    "has_blis",
    "lstm_forward_training",
]

has_blis = False

_imported = cache(importlib.import_module)  # The parser asks on each call.


@registry.ops("NumpyOps")
class NumpyOps(Ops):
    name = "numpy"
    _is_generic = False

    def __init__(
        self, device_type: DeviceTypes = "cpu", device_id: int = -1, *, use_blis: bool = True
    ) -> None:
        """`use_blis` is accepted for thinc's sake, and changes nothing."""
        super().__init__(device_type, device_id)
        self.use_blis = use_blis

    def cblas(self) -> Any:
        # Imported on demand, as only spaCy needs it, and spaCy brings thinc along.
        return _imported("thinc.backends.cblas").CBlas()
