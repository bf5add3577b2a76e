"""What a checkpoint holds of the optimizer, with each parameter's state under its place."""

import copy
from contextlib import ExitStack
from typing import Any

from .._arrays.bridge import is_xp_array
from ..backends import NumpyOps
from ..optimizers import Optimizer

HYPERPARAMETERS = "learn_rate", "b1", "b2", "eps", "L2", "grad_clip"
_SETTINGS = *HYPERPARAMETERS, "_step", "_last_score"
_TABLES = "mom1", "mom2", "averages", "nr_update", "last_seen"


def _kind(optimizer: Optimizer) -> dict[str, Any]:
    """What two optimizers must have in common for one to carry on the other's work."""
    schedules = optimizer._schedules()
    return {
        "rule": "RAdam" if optimizer.use_radam else "Adam" if optimizer.b2 > 0 else "SGD",
        "use_averages": optimizer.averages is not None,
        "L2_is_weight_decay": bool(optimizer.L2_is_weight_decay),
        "schedules": {k: [part.name for part in each._walk()] for k, each in schedules.items()},
    }


def _progress(optimizer: Optimizer) -> dict[str, Any]:
    return {
        "settings": {name: getattr(optimizer, name) for name in _SETTINGS},
        "schedules": {
            name: [
                [part._position, copy.deepcopy(part.attrs.get("state"))] for part in each._walk()
            ]
            for name, each in optimizer._schedules().items()
        },
    }


def _set_progress(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    for name in _SETTINGS:
        value = saved["settings"][name]
        setattr(optimizer, name, tuple(value) if isinstance(value, list) else value)
    for name, schedule in optimizer._schedules().items():
        for part, (position, state) in zip(schedule._walk(), saved["schedules"][name]):
            part._position = position
            if state is not None:
                part.attrs["state"] = state


def _owner_id(key: Any) -> Any:
    return key[0] if isinstance(key, tuple) else None


def capture(optimizer: Optimizer, owners: list[Any]) -> dict[str, Any]:
    places = {owner.id: place for place, owner in enumerate(owners)}

    def entries(table: dict[Any, Any] | None) -> list[list[Any]]:
        ours = [(key, value) for key, value in (table or {}).items() if _owner_id(key) in places]
        return [[places[key[0]], key[1], value] for key, value in ours]

    tables = {name: entries(getattr(optimizer, name)) for name in _TABLES}
    return {"kind": _kind(optimizer), "tables": tables, **_progress(optimizer)}


def restore(
    optimizer: Optimizer, owners: list[Any], saved: dict[str, Any], undo: ExitStack
) -> None:
    """The state of other models that share the optimizer is left alone."""
    for name, ours in _kind(optimizer).items():
        if ours != saved["kind"][name]:
            raise ValueError(f"the optimizer's {name} was {saved['kind'][name]}, and is now {ours}")
    undo.callback(_set_progress, optimizer, _progress(optimizer))
    _set_progress(optimizer, saved)
    ids = {owner.id for owner in owners}
    for name in _TABLES:
        if (table := getattr(optimizer, name)) is not None:
            contents = {key: value for key, value in table.items() if _owner_id(key) not in ids}
            for place, parameter, value in saved["tables"][name]:
                ops = getattr(owners[place], "ops", None) or NumpyOps()
                # Saved arrays are read-only views of the file's bytes.
                held = ops.asarray(value).copy() if is_xp_array(value) else value
                contents[owners[place].id, parameter] = held
            undo.callback(_refill, table, dict(table))
            _refill(table, contents)


def _refill(table: dict[Any, Any], contents: dict[Any, Any]) -> None:
    table.clear()
    table.update(contents)
