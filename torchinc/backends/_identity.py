"""Ids for models and shims. Optimizers file their state under these, so no two may share one.

Pickles name `Renumbering` in this module, so it has to stay here.
"""

import os
import secrets
import weakref
from collections.abc import Callable
from typing import Any

from .._startup.hook import stock_module

# HashEmbed's default seed is the count of models built before it, which has to be thinc's count.
# So an id's low 32 bits are that count, and its high bits make it unique.
ID_RANGE = 2**32
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

if hasattr(os, "register_at_fork"):
    # A model sent to a forked worker keeps its id, so that the parent can match what comes back.
    os.register_at_fork(after_in_child=_owners.clear)


def _spare(count: int) -> int:
    # Random, so as not to meet one from another process, and not from a generator that gets seeded.
    return count + ID_RANGE * (2 + secrets.randbits(30))


def claim(owner: Any, wanted: int) -> int:
    """The wanted id if no living object has it, or else a spare one."""
    while _owners.setdefault(wanted, owner) is not owner:
        wanted = _spare(wanted % ID_RANGE)
    return wanted


def claim_counted(owner: Any, count: int) -> int:
    """The id of the count-th model. A script that is run again gets the same ids."""
    # Without the hook, one optimizer may serve our models and stock thinc's, which counts too.
    return claim(owner, count + ID_RANGE if stock_module("thinc.model") else count)


def former_ids(id_: Any) -> tuple[int, ...]:
    """Those that this id's owner had before it was deep-copied or unpickled, the latest first."""
    return getattr(_owners.get(id_), "_former_ids", ())


class Renumbering:
    """The ids that changed during one unpickling or deep copy.

    Models and optimizers all put `PENDING` in their state. Being one object, it is restored once,
    as a new Renumbering that they share. Through it an optimizer learns its models' new ids,
    whichever is restored first.
    """

    def __init__(self) -> None:
        self._changes: list[tuple[int, int]] = []
        self._followers: list[Callable[[int, int], None]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Renumbering, ()

    def reclaim(self, owner: Any, old_id: int) -> int:
        new_id = claim(owner, old_id)
        if new_id != old_id:
            owner._former_ids = (old_id, *getattr(owner, "_former_ids", ()))
            self._changes.append((old_id, new_id))
            for follower in self._followers:
                follower(old_id, new_id)
        return new_id

    def follow(self, follower: Callable[[int, int], None]) -> None:
        self._followers.append(follower)
        for change in self._changes:
            follower(*change)


PENDING = Renumbering()


def get_state(obj: Any) -> dict[str, Any]:
    """An object's slots and attributes, with the marker that `set_state` looks for."""
    slots = (name for cls in type(obj).__mro__ for name in vars(cls).get("__slots__", ()))
    state = {name: getattr(obj, name) for name in slots if name[:2] != "__" and hasattr(obj, name)}
    return {**state, **getattr(obj, "__dict__", {}), "_renumbering": PENDING}


def set_state(obj: Any, state: Any, obsolete: tuple[str, ...] = ()) -> Renumbering | None:
    """Restore our state or stock thinc's. Gives None for thinc's, and for a shallow copy."""
    fields = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)
    renumbering = fields.pop("_renumbering", None)
    for name, value in fields.items():
        if name not in obsolete:
            setattr(obj, name, value)
    return None if renumbering is PENDING else renumbering


def restored_id(owner: Any, renumbering: Renumbering | None) -> int:
    """The id that an object should have after `set_state`."""
    if renumbering is None:  # No optimizer could be told of a change, so there is none.
        _owners.setdefault(owner.id, owner)
        return owner.id
    return renumbering.reclaim(owner, owner.id)
