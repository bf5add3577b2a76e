"""Old module paths, which pickles name. An entry is never removed."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# Within torchinc. A package's entry covers its submodules.
MOVED = {
    "_bridge": "_arrays.bridge",
    "_categorical": "backends._categorical",
    "_decoding": "_storage.decoding",
    "_device": "_arrays",
    "_files": "_storage.files",
    "_hook": "_startup.hook",
    "_identity": "backends._identity",
    "_nested": "types._nested",
    "_partial": "initializers",
    "_pipelines": "model._collect",
    "_ranges": "model._ranges",
    "_schedule": "schedules",
    "_seeding": "backends._seeding",
    "_spacy_training": "_spacy.training",
    "_threads": "_startup.threads",
    "_validation": "types._validation",
    "backends._crossing": "backends._boundary",
    "layers._instrument": "model._observers",
    "model._graph": "model._tree",
    "testing._mps": "_arrays.simulator.refusals",
    "testing._simulator": "_arrays.simulator",
}

# Old modules whose names are now in several.
SPLIT = {"_device.naming": ("_arrays.naming", "_arrays.lookup")}


def _new_name(name: str) -> str | None:
    if name.startswith("torchinc."):
        for old, new in MOVED.items():
            if f"{name}.".startswith(f"torchinc.{old}."):
                return name.replace(old, new, 1)
    return None


class _MovedImporter:
    """A finder and loader that binds an old name to the new module object."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _new_name(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        if parts := SPLIT.get(name.removeprefix("torchinc.")):
            for part in parts:
                members = vars(importlib.import_module(f"torchinc.{part}"))
                vars(placeholder).update({k: v for k, v in members.items() if k[:2] != "__"})
        else:
            sys.modules[name] = importlib.import_module(_new_name(name) or name)


def install() -> None:
    # First, or the usual finder would load `_device.array` afresh from the new package's folder.
    sys.meta_path.insert(0, _MovedImporter())
