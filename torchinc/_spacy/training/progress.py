"""What a checkpoint holds of a run besides the models, and how a resumed run is checked by it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ...checkpoint._snapshot import read_extra
from . import settings
from .batches import steps_balanced_up_to
from .output import CHECKPOINT, CannotStart, Inventory

_IN_FORMAT_1 = {
    *("seed", "ranks", "eval_frequency", "step"),
    *("scores", "words", "seconds", "performance"),
}
_ADDED_SINCE = {"setup", "seen", "joined", "inventory"}
_KINDS_OF_DATA = {"train": "training", "dev": "evaluation"}


@dataclass
class Progress:
    """The fields' names are part of the checkpoint's format."""

    seed: int
    ranks: int
    eval_frequency: int
    step: int = -1  # The last that is done.
    scores: list[float] = field(default_factory=list)
    words: int = 0
    seconds: int = 0
    performance: dict[str, Any] = field(default_factory=dict)
    # These are new in format 2.
    setup: dict[str, settings.Settings] = field(default_factory=dict)
    seen: list[dict[str, list[Any]]] = field(default_factory=list)  # Fingerprints, for each rank.
    # And these in format 3.
    joined: list[int] = field(default_factory=list)  # See `joined_epochs`.
    inventory: Inventory = field(default_factory=Inventory)

    @classmethod
    def read(cls, checkpoint: bytes) -> "Progress":
        try:
            extra = read_extra(checkpoint, CHECKPOINT)
        except ValueError as error:
            raise CannotStart(str(error)) from error
        if not isinstance(extra, dict) or extra.keys() - _ADDED_SINCE != _IN_FORMAT_1:
            raise CannotStart(f"{CHECKPOINT} was not written by `torchinc train`.")
        return cls(**{**extra, "inventory": Inventory(**extra.get("inventory", {}))})

    def as_extra(self) -> dict[str, Any]:
        return asdict(self)


def joined_epochs(saved: Progress, now: Progress) -> list[int]:
    """The steps and the epochs within which the run has balanced batches across epochs.

    Runs of formats 1 and 2 did, and their steps have to be replayed as they were taken.
    """
    config = (saved.setup or now.setup)["config"]
    return saved.joined or [steps_balanced_up_to(saved.step), int(config["training.max_epochs"])]


def layout_differences(saved: Progress, now: Progress) -> list[str]:
    return [
        f"The run had {name} = {getattr(saved, name)}, and now has {getattr(now, name)}."
        for name in ("ranks", "eval_frequency")
        if getattr(saved, name) != getattr(now, name)
    ]


def data_differences(saved: Progress, now: Progress) -> list[str]:
    """How the data differs, once `now` has replayed as many of the saved steps as it could."""
    problems = []
    for before, seen in zip(saved.seen, now.seen):
        for name in filter(before.__contains__, _KINDS_OF_DATA):
            (count, digest), (new_count, new_digest) = before[name], seen[name]
            if digest != new_digest:
                problems.append(_difference(_KINDS_OF_DATA[name], count, new_count))
    if now.step < saved.step:
        # A stream that has been read less far has another fingerprint, though it may be the same.
        keys = [key for key in _changed(saved, now) if key in settings.STOPPING]
        return [
            f"The run has done step {saved.step}, and would now end at step {now.step}: its data "
            "is shorter, or training.max_steps, max_epochs or patience is too low.",
            *(_describe(keys, saved, now) or problems),
        ]
    problems = problems or _batch_differences(saved, now)
    if problems:
        keys = [key for key in _changed(saved, now) if key not in settings.STOPPING]
        problems += _describe(keys, saved, now)
    return problems


def _batch_differences(saved: Progress, now: Progress) -> list[str]:
    if any(before["batches"] != seen["batches"] for before, seen in zip(saved.seen, now.seen)):
        return ["The training.batcher makes other batches of the data now."]
    if not saved.seen and saved.words != now.words:  # Format 1 records only the number of words.
        return [
            f"The training data differs: up to step {saved.step} the run saw {saved.words:,} "
            f"words, and there are now {now.words:,}."
        ]
    return []


def _difference(kind: str, count: int, new_count: int) -> str:
    if count == new_count:
        return f"The {kind} data differs, in content or in order, from what the run has seen."
    how = "is shorter than" if new_count < count else "differs from"
    return f"The {kind} data {how} what the run has seen: {new_count:,} examples, not {count:,}."


def _changed(saved: Progress, now: Progress) -> list[str]:
    return settings.changed(saved.setup["config"], now.setup["config"]) if saved.setup else []


def _describe(keys: list[str], saved: Progress, now: Progress) -> list[str]:
    return settings.describe(keys, saved.setup.get("config", {}), now.setup["config"])
