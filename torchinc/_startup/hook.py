"""The import hook, which serves `thinc` and its submodules from torchinc."""

import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .threads.process import note_if_torch_is_absent

# spaCy's binaries link against the C types in these, so nothing can stand in for them.
COMPILED_MODULES = ("thinc.backends.cblas", "thinc.backends.linalg", "thinc.extra.search")
_FROM_INSTALLED_THINC = (*COMPILED_MODULES, "thinc.tests")
_spacy_callbacks: list[Callable[[], None]] = []


def install() -> None:
    """Serve `import thinc...` from torchinc, in this process and in those that it starts.

    Call it before anything imports spaCy or thinc. Calling it again does nothing.
    """
    if not is_active():
        if "thinc" in sys.modules:
            culprit = "spacy" if "spacy" in sys.modules else "thinc"
            raise RuntimeError(
                "torchinc.install() came too late: stock thinc is already imported. Move "
                f"`import torchinc; torchinc.install()` above the first import of {culprit}, or "
                "start Python with TORCHINC=1. In a notebook, restart the kernel first."
            )
        sys.meta_path.insert(0, _ThincImporter())
        if not (reaches_child_processes() or hasattr(sys, "frozen")):  # A bundle reruns this.
            warnings.warn(
                "torchinc.pth is not in site-packages, so spawned workers and subprocesses will "
                "run stock thinc. Install torchinc with pip, rather than through PYTHONPATH.",
                RuntimeWarning,
                stacklevel=2,
            )
    os.environ["TORCHINC"] = "1"


def after_importing_spacy(callback: Callable[[], None]) -> None:
    """Have the hook, if it is on by then, call this at the end of spaCy's import."""
    _spacy_callbacks.append(callback)


def is_active() -> bool:
    return any(isinstance(finder, _ThincImporter) for finder in sys.meta_path)


def reaches_child_processes() -> bool:
    """Whether the start-up file that acts on TORCHINC=1 is installed."""
    return any(os.path.exists(os.path.join(folder, "torchinc.pth")) for folder in sys.path)


def stock_module(name: str) -> ModuleType | None:
    """Stock thinc's module of this name, if it is loaded beside torchinc."""
    module = sys.modules.get(name)
    return module if module is not None and module.__name__ == name else None


def forward_to_compiled(name: str) -> None:
    """Make our module `name` the installed thinc's compiled module at the same path."""
    sys.modules[name] = importlib.import_module(_their_name(name))


def _our_name(name: str) -> str:
    return "torchinc" + name.removeprefix("thinc")


def _their_name(name: str) -> str:
    return "thinc" + name.removeprefix("torchinc")


class _ThincImporter:
    """A finder and loader that binds `thinc.x` to the module object `torchinc.x`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "torch":
            note_if_torch_is_absent()
        if name == "spacy":
            spec = self._find_elsewhere(name)
            if spec is not None and spec.loader is not None:
                spec.loader = _SpacyLoader(spec.loader)  # type: ignore[assignment]
            return spec
        if name.partition(".")[0] != "thinc" or name.startswith("thinc.tests."):
            return None
        if name in _FROM_INSTALLED_THINC:
            return self._find_in_installed_thinc(name)
        ours = importlib.util.find_spec(_our_name(name))
        if ours is None:
            return None
        alias = ModuleSpec(name, self, origin=ours.origin)  # type: ignore[arg-type]
        alias.submodule_search_locations = ours.submodule_search_locations
        return alias

    def _find_elsewhere(self, package: str) -> ModuleSpec | None:
        # Two threads that unpickle at once may each have installed an importer.
        finders = (each for each in sys.meta_path if not isinstance(each, _ThincImporter))
        specs = (each.find_spec(package, None) for each in finders if hasattr(each, "find_spec"))
        return next((spec for spec in specs if spec and spec.submodule_search_locations), None)

    def _find_in_installed_thinc(self, name: str) -> ModuleSpec | None:
        spec = self._find_elsewhere("thinc")
        if spec is not None and spec.submodule_search_locations:
            folder = os.path.join(spec.submodule_search_locations[0], *name.split(".")[1:-1])
            return PathFinder.find_spec(name, [folder])
        raise ModuleNotFoundError(
            f"{name} comes from the thinc distribution, which is not installed. "
            "spaCy needs it beside torchinc: pip install thinc",
            name=name,
        )

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # Swapping the entry, instead of returning our module from create_module, keeps the import
        # system from overwriting that module's __spec__.
        alias = placeholder.__name__
        sys.modules[alias] = importlib.import_module(_our_name(alias))
        # A first import of thinc.layers.chain would rebind `layers.chain` from the function to
        # the module. With every loaded submodule aliased now, that import is never a first one.
        for name, module in sys.modules.copy().items():
            if name.startswith("torchinc.") and _their_name(name) not in _FROM_INSTALLED_THINC:
                sys.modules.setdefault(_their_name(name), module)


class _SpacyLoader:
    """Stands in for spaCy's loader, to run the callbacks at the end of its import.

    By then all of spaCy is loaded, and the import lock still holds other threads back.
    """

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in _spacy_callbacks:
            callback()
