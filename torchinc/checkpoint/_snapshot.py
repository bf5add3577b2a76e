"""A whole run as bytes, and back."""

from contextlib import ExitStack
from typing import Any

from .._pipelines import nodes_of, shims_of
from .._seeding import get_random_state, set_random_state
from ..optimizers import Optimizer
from . import _format, _models, _optimizer


def dumps(model: Any, optimizer: Optimizer, extra: Any) -> bytes:
    owners = _owners(model, optimizer)
    contents = {
        "models": _models.capture(model),
        "optimizer": _optimizer.capture(optimizer, owners),
        "random": get_random_state(),
        "extra": extra,
    }
    return _format.encode(contents)


def loads(data: bytes, model: Any, optimizer: Optimizer, source: str) -> Any:
    owners = _owners(model, optimizer)
    try:
        contents = _format.decode(data)
        with ExitStack() as undo:
            _models.restore(model, contents["models"], undo)
            _optimizer.restore(optimizer, owners, contents["optimizer"], undo)
            undo.callback(set_random_state, get_random_state())
            set_random_state(contents["random"])
            extra = contents["extra"]
            undo.pop_all()
    except ValueError as error:
        raise ValueError(f"Cannot load {source}: {error}") from error
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"Cannot load {source}: its contents are not valid ({error!r})") from error
    return extra


def _owners(model: Any, optimizer: Any) -> list[Any]:
    """The nodes and shims. Their places in this list stand for their ids, which vary by process."""
    if not isinstance(optimizer, Optimizer):
        kind = f"{type(optimizer).__module__}.{type(optimizer).__name__}"
        raise TypeError(f"Expected a torchinc Optimizer, got {kind}. For spaCy, set TORCHINC=1.")
    nodes = nodes_of(model)
    return [*nodes, *shims_of(nodes)]
