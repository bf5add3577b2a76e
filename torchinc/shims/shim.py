"""The interface through which a Model trains, moves and saves a foreign model."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._plumbing.undoing import Swap, swapped
from .._storage import files
from ..backends import _identity
from ..kernels.modes import ordinary_mode


class MismatchedWeights(ValueError, RuntimeError):
    """spaCy expects ValueError of a failed load, and callers of thinc's shim torch's own error."""


def check_device_type(device_type: str) -> None:
    if device_type not in ("cpu", "gpu"):
        raise ValueError(f"Invalid device_type: {device_type}. Use 'cpu' or 'gpu'.")


class Shim:
    """Subclasses define `__call__`, `finish_update`, `to_device`, `to_bytes` and `from_bytes`."""

    global_id: int = 0
    global_id_lock = threading.Lock()

    def __init__(self, model: Any, config: Any = None, optimizer: Any = None) -> None:
        with Shim.global_id_lock:
            Shim.global_id += 1
            # Counted from further on than models, whose keys are in the same optimizer.
            self.id = _identity.claim_counted(self, _identity.ID_RANGE // 2 + Shim.global_id)
        self.cfg = {} if config is None else dict(config)
        self._model = model
        self._optimizer = optimizer

    def __call__(self, inputs: Any, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        raise NotImplementedError

    def predict(self, fwd_args: Any) -> Any:
        return self(fwd_args, is_train=False)[0]

    def begin_update(self, fwd_args: Any) -> tuple[Any, Callable[..., Any]]:
        return self(fwd_args, is_train=True)

    def finish_update(self, optimizer: Any) -> None:
        raise NotImplementedError

    @contextmanager
    def use_params(self, params: Any) -> Iterator[None]:
        """Use other weights within the block, keyed as the optimizer keys them."""
        with swapped(self._swaps(params)):
            yield

    def _swaps(self, params: Any) -> list[Swap]:
        return []

    def copy(self) -> Any:
        """An independent shim, with an id of its own."""
        with ordinary_mode():
            return copy.deepcopy(self)

    def to_device(self, device_type: str, device_id: int) -> None:
        raise NotImplementedError

    def _to_ops(self, ops: Any) -> None:
        self.to_device(ops.device_type, ops.device_id)

    def to_bytes(self) -> bytes:
        raise NotImplementedError

    def from_bytes(self, data: bytes) -> "Shim":
        raise NotImplementedError

    def to_disk(self, path: str | Path) -> None:
        files.write_bytes(path, self.to_bytes())

    def from_disk(self, path: str | Path) -> "Shim":
        return self.from_bytes(files.read_bytes(path))

    def __getstate__(self) -> dict[str, Any]:
        return _identity.get_state(self)

    def __setstate__(self, state: Any) -> None:
        renumbering = _identity.set_state(self, state)
        if hasattr(self, "id"):  # A subclass need not have called our constructor.
            self.id = _identity.restored_id(self, renumbering)
