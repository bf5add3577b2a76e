"""A whole run as bytes, and back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .._storage.decoding import refusing
from ..backends._seeding import get_random_state, set_random_state
from ..model._collect import nodes_of, shims_of
from ..optimizers import Optimizer
from . import _components, _format, _models, _optimizer

_NO_COMPONENTS: dict[str, Any] = {"states": {}, "strings": []}  # In format 1.


def dumps(model: Any, optimizer: Optimizer, extra: Any) -> bytes:
    owners = _owners(model, optimizer)
    contents = {
        "models": _models.capture(model),
        "components": _components.capture(model),
        "optimizer": _optimizer.capture(optimizer, owners),
        "random": get_random_state(),
        "extra": extra,
    }
    return _format.encode(contents)


def loads(data: bytes, model: Any, optimizer: Optimizer, source: str) -> Any:
    _owners(model, optimizer)  # Wrong arguments are a TypeError, and no fault of the file.
    with _reading(source), ExitStack() as undo:
        contents = _format.decode(data)
        extra, components = contents["extra"], contents.get("components", _NO_COMPONENTS)
        _components.restore(model, components, undo)
        _models.restore(model, contents["models"], undo)
        _optimizer.restore(optimizer, _owners(model, optimizer), contents["optimizer"], undo)
        undo.callback(set_random_state, get_random_state())
        set_random_state(contents["random"])
        _components.restore_strings(model, components)
        undo.pop_all()
    return extra


def read_extra(data: bytes, source: str) -> Any:
    with _reading(source):
        return _format.decode(data)["extra"]


@contextmanager
def _reading(source: str) -> Iterator[None]:
    with refusing(f"Cannot load {source}"):
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"its contents are not valid ({error!r})") from error


def _owners(model: Any, optimizer: Any) -> list[Any]:
    """The nodes and shims. Their places in this list stand for their ids, which vary by process."""
    if not isinstance(optimizer, Optimizer):
        kind = f"{type(optimizer).__module__}.{type(optimizer).__name__}"
        raise TypeError(f"Expected a torchinc Optimizer, got {kind}. For spaCy, set TORCHINC=1.")
    nodes = nodes_of(model)
    return [*nodes, *shims_of(nodes)]
