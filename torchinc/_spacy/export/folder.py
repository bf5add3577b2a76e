"""Writing a pipeline's folder, and checking it against the original."""

import hashlib
import importlib.util
import json
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spacy.tokens import Doc

from ..._storage import files, folders
from ...about import __version__
from ...export import ExportError
from ...model import Model
from . import components
from .components import Plan

FORMAT = 1
_DESCRIPTION = "pipeline.json"
_TOKEN_ATTRIBUTES = {
    "tags": "TAG",
    "parts of speech": "POS",
    "morphology": "MORPH",
    "lemmas": "LEMMA",
    "heads": "HEAD",
    "dependency labels": "DEP",
    "sentence starts": "SENT_START",
    "entity boundaries": "ENT_IOB",
    "entity labels": "ENT_TYPE",
}
_CATEGORY_TOLERANCE = 1e-4
_MIN_AGREEMENT = 0.98  # A tie that rounding breaks the other way can change a few tokens.

Agreement = dict[str, tuple[int, int]]  # For each annotation: how many agree, and of how many.


def plans_for(nlp: Any) -> list[Plan]:
    """A plan for each neural component. Raises one error for all that can't be exported."""
    plans, problems = [], {}
    for name, component in nlp.components:
        if components.is_neural(component):
            try:
                plans.append(components.plan(name, component, _sample(nlp)))
            except ExportError as error:
                problems[name] = str(error)
    for plan in plans:
        if plan.kind == "encoder":
            continue
        listens = any(each.name == "tensor" for each in plan.module._inputs_from_docs())
        earlier = nlp.component_names[: nlp.component_names.index(plan.name)]
        if listens and not any(each.kind == "encoder" and each.name in earlier for each in plans):
            problems[plan.name] = "It listens to an encoder that isn't exported."
    if problems:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in problems.items())
        raise ExportError(
            f"These components can't be exported:{reasons}\n"
            f"To leave them out, add: --exclude {' '.join(problems)}"
        )
    if not plans:
        raise ExportError("The pipeline has no neural component to export.")
    return plans


def _sample(nlp: Any) -> list[Doc]:
    """Docs to trace with. Their sizes differ and are above one, so that none becomes a constant."""
    return [Doc(nlp.vocab, words=["a"] * length) for length in (9, 5, 3)]


def check_target(folder: Path) -> None:
    """Raise unless the folder is new, empty, or an earlier export that nobody has changed."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ExportError(f"{folder} is a file, not a folder.")
    written = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        written = dict(json.loads((folder / _DESCRIPTION).read_bytes())["sha256"])
    for path in _files_in(folder):
        name = path.relative_to(folder).as_posix()
        if not written or (name != _DESCRIPTION and written.get(name) != _checksum(path)):
            raise ExportError(
                f"{folder} has {name}, which is not from an earlier export or has been changed "
                "since. Name a new or empty folder."
            )


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_cache = path.parent.name == "__pycache__" and path.name.startswith("pipeline.")
        if (path.is_symlink() or not path.is_dir()) and not is_cache:
            yield path


def _checksum(path: Path) -> str:
    return "" if path.is_symlink() else hashlib.sha256(path.read_bytes()).hexdigest()


def export(
    nlp: Any, plans: list[Plan], folder: Path, texts: Sequence[str], log: Callable[[str], None]
) -> Agreement:
    """The folder appears only once it is whole, and has agreed with the original on the texts."""
    agreement: Agreement = {}

    def write(draft: Path) -> None:
        draft.mkdir()
        entries = {}
        for number, plan in enumerate(plans, 1):
            log(f"[{number}/{len(plans)}] Exporting {plan.name}")
            content, entry = components.to_onnx(plan, _sample(nlp))
            entries[plan.name] = {"file": _file_name(plan.name, draft), **entry}
            (draft / entries[plan.name]["file"]).write_bytes(content)
        _write_language(nlp, plans, draft / "language")
        shutil.copyfile(Path(__file__).with_name("standalone.py"), draft / "pipeline.py")
        _write_description(nlp, entries, draft)
        log(f"Comparing with the original on {len(texts):,} texts")
        agreement.update(_compare(nlp, _load(draft), texts, plans))
        check_target(folder)

    folder.parent.mkdir(parents=True, exist_ok=True)
    folders.replace(folder, write)
    return agreement


def _file_name(component: str, folder: Path) -> str:
    stem = re.sub(r"[^\w-]", "_", component).lower()
    while (folder / f"{stem}.onnx").exists():
        stem += "_"
    return f"{stem}.onnx"


def _write_language(nlp: Any, plans: list[Plan], folder: Path) -> None:
    """spaCy's own folder, with placeholders for the models, which `standalone.py` registers."""
    nlp.to_disk(folder, exclude=[plan.name for plan in plans if plan.moves is not None])
    config = nlp.config.interpolate()
    for plan in plans:
        if plan.moves is None:
            config["components"][plan.name]["model"] = {"@architectures": "onnx_network.v1"}
            files.write_bytes(folder / plan.name / "model", Model("onnx", _never_called).to_bytes())
        else:
            config["components"][plan.name] = {"factory": "onnx_steps_v1"}
    # Nothing is trained or initialized again, and these may name code that won't be there.
    config["initialize"]["components"] = {}
    config.to_disk(folder / "config.cfg")


def _never_called(*arguments: Any) -> None:
    raise NotImplementedError


def _write_description(nlp: Any, entries: dict[str, dict[str, Any]], folder: Path) -> None:
    description = {
        "format": FORMAT,
        "exported_by": f"torchinc {__version__}",
        "pipeline": {name: nlp.meta.get(name) for name in ("lang", "name", "version")},
        "opset": components.OPSET,
        "components": [
            {
                "name": name,
                "enabled": name in nlp.pipe_names,
                **entries.get(name, {"kind": "spacy"}),
            }
            for name in nlp.component_names
        ],
        "sha256": {p.relative_to(folder).as_posix(): _checksum(p) for p in _files_in(folder)},
    }
    text = json.dumps(description, indent=1, ensure_ascii=False)
    (folder / _DESCRIPTION).write_text(f"{text}\n", "utf8")


def _load(folder: Path) -> Any:
    """Load an export through its own pipeline.py, as users will."""
    spec: Any = importlib.util.spec_from_file_location("_exported_pipeline", folder / "pipeline.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    files.remove(folder / "__pycache__")
    return module.load(folder)


def _compare(original: Any, exported: Any, texts: Sequence[str], plans: list[Plan]) -> Agreement:
    """Each disabled component is compared separately, as another may set the same annotations."""
    encoders = [plan.name for plan in plans if plan.kind == "encoder"]
    disabled = [plan.name for plan in plans if plan.name in original.disabled]
    passes = {"": original.pipe_names, **{f"{name}: ": [*encoders, name] for name in disabled}}
    same, totals = Counter[str](), Counter[str]()
    for prefix, names in passes.items():
        results = (_annotate(nlp, texts, names) for nlp in (original, exported))
        for expected, found in zip(*results):
            for label, agrees in _matches(expected, found):
                same[prefix + label] += sum(agrees)
                totals[prefix + label] += len(agrees)
    for label, total in totals.items():
        if same[label] < _MIN_AGREEMENT * total:
            raise ExportError(
                f"The export agrees with the original on only {same[label]:,} of {total:,} "
                f"{label}, so nothing was written."
            )
    return {label: (same[label], total) for label, total in totals.items()}


def _annotate(nlp: Any, texts: Sequence[str], names: list[str]) -> list[Doc]:
    disabled = list(nlp.disabled)
    for name in disabled:
        nlp.enable_pipe(name)
    try:
        return list(nlp.pipe(texts, disable=[n for n in nlp.pipe_names if n not in names]))
    finally:
        for name in disabled:
            nlp.disable_pipe(name)


def _matches(expected: Doc, found: Doc) -> Iterator[tuple[str, list[bool]]]:
    if len(expected) != len(found):  # A later component merges tokens by the annotations.
        raise ExportError(
            f"The export gives other tokens than the original for: {found.text!r:.80}"
        )
    for label, name in _TOKEN_ATTRIBUTES.items():
        if len(expected) and (expected.has_annotation(name) or found.has_annotation(name)):
            yield label, (expected.to_array(name) == found.to_array(name)).tolist()
    if expected.cats:
        gaps = [abs(score - found.cats.get(label, -1)) for label, score in expected.cats.items()]
        yield "category scores", [gap <= _CATEGORY_TOLERANCE for gap in gaps]
