"""Writing an export's folder, which is a spaCy pipeline."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..._storage import folders
from ...about import __version__
from ...export import ExportError
from . import networks, onnx_files, plans
from .check import Comparison
from .loader import pipeline as loader
from .plans import Plan

FORMAT = 2
_DESCRIPTION = "pipeline.json"
_LICENSES = "LICENSE", "LICENSES_SOURCES"  # `spacy package` passes these on.
_RUNTIME = "onnxruntime>=1.22"
_NO_LONGER_NEEDED = {
    *("torch", "torchinc", "transformers", "curated-transformers"),
    *("spacy-transformers", "spacy-curated-transformers"),
}


def check_target(folder: Path) -> None:
    """Raise unless the folder is new, empty, or an earlier export that nobody has changed."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ExportError(f"{folder} is a file, not a folder.")
    written = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        written = dict(json.loads((folder / _DESCRIPTION).read_bytes())["sha256"])
    for name in _files_in(folder):
        if not written or (name != _DESCRIPTION and written.get(name) != _checksum(folder / name)):
            raise ExportError(
                f"{folder} has {name}, which is not from an earlier export or has been changed "
                "since. Name a new or empty folder."
            )


def _files_in(folder: Path) -> Iterator[str]:
    for name in sorted(folders.entries(folder)):
        if not (folders.is_folder(folder / name) or name.startswith("__pycache__/pipeline")):
            yield name


def _checksum(path: Path) -> str:
    if path.is_symlink():
        return ""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**24):
            digest.update(block)
    return digest.hexdigest()


def export(nlp: Any, folder: Path, texts: Sequence[str], log: Callable[[str], None]) -> Comparison:
    """The folder appears only once it is whole, and has agreed with the original on the texts."""
    planned = plans.plans_for(nlp)
    traced = _traced(planned, log)
    comparisons = []

    def write(draft: Path) -> None:
        log("Writing the files")
        _write_pipeline(nlp, planned, draft)
        entries = {
            plan.name: networks.write(plan, traced.pop(plan.name), draft / plan.name / "model")
            for plan in planned
        }
        _write_description(nlp, entries, draft)
        log(f"Comparing with the original on {len(texts):,} texts")
        comparisons.append(Comparison(nlp, _loaded(draft), planned, texts))
        check_target(folder)

    # A mounted disk's own folder is no part of an earlier export.
    disposable = [name for name in folders.entries(folder) if not name.startswith("lost+found")]
    folder.parent.mkdir(parents=True, exist_ok=True)
    folders.replace(folder, write, disposable)
    return comparisons[0]


def _traced(planned: list[Plan], log: Callable[[str], None]) -> dict[str, networks.Traced]:
    traced, problems = dict[str, networks.Traced](), {}
    for number, plan in enumerate(planned, 1):
        try:
            plans.encoder_of(plan, [each for each in planned if each.name in traced])
            log(f"[{number}/{len(planned)}] Tracing {plan.name}")
            traced[plan.name] = networks.trace(plan)
        except ExportError as error:
            problems[plan.name] = str(error)
    if problems:
        raise plans.refusal(problems, [plan for plan in planned if plan.name in traced])
    return traced


def _write_pipeline(nlp: Any, planned: list[Plan], folder: Path) -> None:
    """All that spaCy would write, but for the models, and with the loader."""
    nlp.to_disk(folder, exclude=[plan.name for plan in planned])
    for plan in planned:
        if plan.kind != "transformer":
            plan.component.to_disk(folder / plan.name, exclude=["vocab", "model"])
    _config(nlp, planned).to_disk(folder / "config.cfg")
    meta = json.loads((folder / "meta.json").read_bytes())
    meta["requirements"] = _requirements(meta.get("requirements", []), planned)
    _write_json(folder / "meta.json", meta)
    code = Path(loader.__file__)
    copied = [code, *(Path(nlp.path, name) for name in _LICENSES if nlp.path)]
    if any(plan.transformer for plan in planned):
        copied.append(code.with_name(loader.TRANSFORMERS_FILE))
    for path in filter(Path.is_file, copied):
        shutil.copyfile(path, folder / path.name)


def _config(nlp: Any, planned: list[Plan]) -> Any:
    config = nlp.config.copy()
    _fill_in_references(config, config.interpolate())
    config[loader.SETTINGS] = settings = {"threads": 1, "providers": ["CPUExecutionProvider"]}
    variables = {name: f"${{{loader.SETTINGS}.{name}}}" for name in settings}
    for plan in planned:
        section = config["components"][plan.name]
        if plan.kind == "transformer":
            section.clear()
        section["factory"] = loader.factory_name(section.get("factory", "piece_encoder"))
        section["model"] = {"@architectures": loader.ARCHITECTURE, **variables}
    # Nothing is trained or initialized again, and these may name code that won't be there.
    config["initialize"]["components"] = {}
    return config


def _fill_in_references(section: dict[str, Any], interpolated: dict[str, Any]) -> None:
    """Only those to the components, whose models' settings are about to go."""
    for key, value in section.items():
        if isinstance(value, dict):
            _fill_in_references(value, interpolated[key])
        elif "${components" in str(value):
            section[key] = interpolated[key]


def _requirements(original: list[str], planned: list[Plan]) -> list[str]:
    needed = [
        _RUNTIME,
        *(each for plan in planned if plan.transformer for each in plan.transformer.requirements),
    ]
    replaced = _NO_LONGER_NEEDED | {Requirement(each).name for each in needed}
    kept = [each for each in original if canonicalize_name(Requirement(each).name) not in replaced]
    return list(dict.fromkeys(needed + kept))


def _write_description(nlp: Any, entries: dict[str, dict[str, Any]], folder: Path) -> None:
    components = []
    for name in nlp.component_names:
        entry = _with_paths(entries.get(name, {"kind": "spacy"}), f"{name}/model")
        components.append({"name": name, "enabled": name in nlp.pipe_names, **entry})
    description = {
        "format": FORMAT,
        "exported_by": f"torchinc {__version__}",
        "pipeline": {name: nlp.meta.get(name) for name in ("lang", "name", "version")},
        "opset": onnx_files.OPSET,
        "components": components,
        "sha256": {name: _checksum(folder / name) for name in _files_in(folder)},
    }
    _write_json(folder / _DESCRIPTION, description)


def _with_paths(entry: dict[str, Any], folder: str) -> dict[str, Any]:
    """A model's description names its files within its own folder."""

    def moved(key: str, value: Any) -> Any:
        if key in ("file", "files"):
            return f"{folder}/{value}" if key == "file" else [f"{folder}/{v}" for v in value]
        return _with_paths(value, folder) if isinstance(value, dict) else value

    return {key: moved(key, value) for key, value in entry.items()}


def _write_json(path: Path, content: Any) -> None:
    path.write_text(f"{json.dumps(content, indent=1, ensure_ascii=False)}\n", "utf8")


def _loaded(folder: Path) -> Any:
    """By the loader that the folder has a copy of. Importing the copy would leave a cache."""
    try:
        return loader.load(folder)
    except Exception as error:
        raise ExportError(
            f"The export doesn't load, so nothing was written. {type(error).__name__}: {error}"
        ) from error
