"""Saving a training run, so that it can go on exactly as if it had not stopped.

>>> from torchinc.api import Adam, Linear
>>> model, optimizer = Linear(2, 3).initialize(), Adam()
>>> save_checkpoint("run.checkpoint", model, optimizer, extra={"epoch": 4})
>>> load_checkpoint("run.checkpoint", model, optimizer)
{'epoch': 4}
"""

from pathlib import Path
from typing import Any

from .._storage import files
from ..optimizers import Optimizer
from ._snapshot import dumps, loads

__all__ = ["load_checkpoint", "save_checkpoint"]


def save_checkpoint(
    path: str | Path, model: Any, optimizer: Optimizer, *, extra: Any = None
) -> None:
    """Write the weights, the optimizer's state and the random state to one file, atomically.

    model: a Model or a spaCy pipeline.
    extra: anything of your own that msgpack can hold, such as your place in the data.
    """
    files.write_bytes(path, dumps(model, optimizer, extra))


def load_checkpoint(path: str | Path, model: Any, optimizer: Optimizer) -> Any:
    """Restore a checkpoint into a model and an optimizer built as those saved were. Gives `extra`.

    A damaged or mismatched checkpoint is a ValueError, and changes nothing.
    """
    return loads(files.read_bytes(path), model, optimizer, str(path))
