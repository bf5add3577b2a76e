"""The base backend, put together from one class for each family of operations."""

from typing import Any, TypeVar

from ..kernels.activations import INV_SQRT2, INV_SQRT_2PI
from ..types import ArrayT, DeviceTypes, _Floats
from ._activations import ActivationOps
from ._batching import BatchingOps
from ._dense import DenseOps
from ._embedding import EmbeddingOps
from ._helpers import (
    backprop_lstm,
    backprop_lstm_gates,
    dsigmoid,
    dtanh,
    gaussian_cdf,
    gaussian_pdf,
    lstm_forward_training,
    sigmoid,
)
from ._packing import PackingOps
from ._recurrent import RecurrentOps
from ._sequences import SequenceOps
from ._training import TrainingOps

__all__ = [
    "ArrayT",
    "FloatsT",
    "INV_SQRT2",
    "INV_SQRT_2PI",
    "Ops",
    "SQRT2PI",
    "backprop_lstm",
    "backprop_lstm_gates",
    "dsigmoid",
    "dtanh",
    "gaussian_cdf",
    "gaussian_pdf",
    "lstm_forward_training",
    "sigmoid",
]

FloatsT = TypeVar("FloatsT", bound=_Floats)
SQRT2PI = 2 * INV_SQRT_2PI


class Ops(
    BatchingOps,
    EmbeddingOps,
    PackingOps,
    SequenceOps,
    TrainingOps,
    ActivationOps,
    DenseOps,
    RecurrentOps,
):
    """The operations that layers are built from. Each checks its arguments and calls a kernel."""

    name: str = "base"

    def __init__(
        self, device_type: DeviceTypes = "cpu", device_id: int = -1, **kwargs: Any
    ) -> None:
        self.device_type = device_type
        self.device_id = device_id

    def cblas(self) -> Any:
        """The table of C BLAS functions that spaCy's parser calls."""
        raise NotImplementedError(f"{type(self).__name__} does not provide C BLAS functions")


# Those that layers compute with, and that a graph of layers would bypass.
LAYER_METHODS = tuple(
    name
    for family in (ActivationOps, DenseOps, EmbeddingOps, PackingOps, RecurrentOps, SequenceOps)
    for name in vars(family)
    if name[0] != "_"
)
# Any layer may call these, to move data between containers.
PACKING_METHODS = frozenset(LAYER_METHODS).intersection(vars(PackingOps))
