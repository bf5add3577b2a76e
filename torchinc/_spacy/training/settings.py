"""What a run was set up with, and which of that may change when it is resumed.

Settings are JSON texts, by their dotted keys. A change is refused unless it is known to take
effect. Otherwise loading the checkpoint would undo it, but the saved config would still show it.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...checkpoint._optimizer import HYPERPARAMETERS
from ...config import Config
from ...model._collect import models_of
from . import fingerprints
from .output import BEST, LAST

Settings = dict[str, str]

STOPPING = "training.max_steps", "training.max_epochs", "training.patience"
# Other sections hold variables, which are compared where they are used, and corpora, whose data is
# compared instead.
_FIXED = "nlp", "components", "training", "initialize"
_WITHOUT_EFFECT_ON_WEIGHTS = (
    *("training.logger", "training.gpu_allocator", "nlp.batch_size"),
    # The data that these name is compared instead.
    *("training.train_corpus", "training.dev_corpus", "initialize.vectors"),
)
_MAY_CHANGE = *STOPPING, *_WITHOUT_EFFECT_ON_WEIGHTS


def of_config(config: Config) -> Settings:
    return {key: json.dumps(value) for key, value in _flat(config.interpolate())}


def of_files(config: Config) -> Settings:
    """A digest of each file that the pipeline was initialized from, which may move."""
    values = _flat(config.interpolate().get("initialize", {}), "initialize.")
    return {
        key: fingerprints.of_file(Path(value))
        for key, value in values
        if isinstance(value, str) and os.path.isfile(value)
    }


def of_objects(nlp: Any, optimizer: Any) -> Settings:
    """Attributes of the objects built from the config, which can change when the code does."""
    found = {f"the optimizer's {name}": getattr(optimizer, name) for name in HYPERPARAMETERS}
    for name, component in nlp.components:
        if isinstance(cfg := getattr(component, "cfg", None), dict):
            found.update({f"{key} of '{name}'": value for key, value in cfg.items()})
    for name, model in models_of(nlp).items():
        for position, node in enumerate(model.walk()):
            for key, value in node.attrs.items():
                # An embedding's default seed is its id, which counts the models built before it.
                if not (key == "seed" and isinstance(value, int) and value == node.id):
                    found[f"{key} of '{name}', layer {position} ('{node.name}')"] = value
    found["initialize.vectors"] = None
    if getattr(nlp.vocab.vectors, "size", 0):
        digest = hashlib.sha256(nlp.vocab.vectors.to_bytes(exclude=["strings"])).hexdigest()
        found["initialize.vectors"] = f"a table with digest {digest[:12]}"
    plain = str | int | float | None
    return {key: json.dumps(value) for key, value in found.items() if isinstance(value, plain)}


def of_folders(config: Config) -> Settings:
    """A digest of each Hugging Face model's folder. Both transformer plugins take one as `name`."""
    return {
        key: fingerprints.of_folder(Path(value))
        for key, value in _flat(config.interpolate())
        if key.endswith(".name") and os.path.isfile(f"{value}/config.json")
    }


def of_saved_models(folder: Path) -> dict[str, Settings]:
    """Format 1 has no settings, but its models have the config."""
    for name in LAST, BEST:
        if (path := folder / name / "config.cfg").is_file():
            return {"config": of_config(Config().from_disk(path, interpolate=False))}
    return {}


def changed(before: Settings, now: Settings) -> list[str]:
    def differs(old: str | None, new: str | None) -> bool:
        return old != new and (not old or not new or json.loads(old) != json.loads(new))

    return [key for key in {**before, **now} if differs(before.get(key), now.get(key))]


def describe(keys: list[str], before: Settings, now: Settings) -> list[str]:
    return [
        f"{k} was {before.get(k, 'not set')}, and is now {now.get(k, 'not set')}." for k in keys
    ]


def refused_changes(before: Mapping[str, Settings], now: Mapping[str, Settings]) -> list[str]:
    """Both arguments have the key "config", and from format 2 on also "files" and "objects"."""
    old, new, files = before["config"], now["config"], before.get("files", {})
    moved = tuple(files.keys() & now["files"].keys())
    keys = [key for key in changed(old, new) if not _is_within(key, _MAY_CHANGE + moved)]
    if len({each.get("training.max_epochs", "").startswith("-") for each in (old, new)}) > 1:
        keys.append("training.max_epochs")  # -1 streams the data, in another order.
    if "files" not in before and old.get("training.before_to_disk") != "null":
        # The config is from a saved model, whose pipeline that callback may have changed.
        keys = [key for key in keys if key.startswith("training.") and "score_weights" not in key]
    # Variables are named too, as they may be what the user has changed.
    problems = describe(keys, old, new) if any(_is_within(key, _FIXED) for key in keys) else []
    problems += [
        f"The file at {key} has other contents now."
        for key in moved
        if files[key] != now["files"][key]
    ]
    if problems or "objects" not in before:
        return problems
    old, new = before["objects"], now["objects"]
    # Newer libraries may have more attributes.
    return describe([key for key in changed(old, new) if key in old and key in new], old, new)


def shared_by_ranks(
    own: Mapping[str, Settings], other: Mapping[str, Settings]
) -> dict[str, Settings]:
    """The part of a rank's "config" and "objects" that has to be like another's.

    Each host has its own paths, so where both ranks have found a file, its digest stands for it.
    """
    digests = {
        key: json.dumps(f"contents with digest {own['files'][key][:12]}")
        for key in own["files"].keys() & other["files"].keys()
    }
    config = {
        key: digests.get(key, value)
        for key, value in own["config"].items()
        if _is_within(key, _FIXED) and not _is_within(key, _WITHOUT_EFFECT_ON_WEIGHTS)
    }
    by_path = {own["config"][key]: digest for key, digest in digests.items()}
    objects = {key: by_path.get(value, value) for key, value in own["objects"].items()}
    return {"config": config, "objects": objects}


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _is_within(key: str, sections: tuple[str, ...]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
