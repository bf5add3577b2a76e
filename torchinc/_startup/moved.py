"""The old paths of modules that a release's pickles can name."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# Within torchinc. A package's entry covers its submodules.
MOVED = {
    "_bridge": "_arrays.bridge",
    "_categorical": "backends._categorical",
    "_device": "_arrays",
    "_files": "_storage.files",
    "_hook": "_startup.hook",
    "_identity": "backends._identity",
    "_nested": "types._nested",
    "_partial": "initializers",
    "_ranges": "model._ranges",
    "_schedule": "schedules",
    "_seeding": "backends._seeding",
    "_validation": "types._validation",
    "model._graph": "model._tree",
    "testing._simulator": "_arrays.simulator",
}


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
        sys.modules[name] = importlib.import_module(_new_name(name) or name)


def install() -> None:
    # First, or the usual finder would load `_device.array` afresh from the new package's folder.
    sys.meta_path.insert(0, _MovedImporter())
