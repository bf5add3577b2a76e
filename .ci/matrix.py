"""Make compat_matrix.md from matrix_template.md, the two libraries' code, and recorded results.

Usage: python .ci/matrix.py [--check]
"""

import difflib
import inspect
import json
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from string import Template

import thinc
import thinc.api
from record import OUTCOMES, REMADE_BY_CI, path_of
from upstream import LEFT_OUT, PASS_ON_THINC

import torchinc
import torchinc.api
from torchinc._startup.hook import COMPILED_MODULES

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests/support"))
from exporting import NOT_EXPORTED, NOT_TRACED  # noqa: E402
from surface import MODULES, importable_from, with_counterpart  # noqa: E402

PATHS = [*sorted(HERE.glob("results/*.json")), *map(path_of, REMADE_BY_CI)]
RESULTS = {path.stem: json.loads(path.read_text()) for path in PATHS if path.exists()}
BACKENDS = {
    "numpy": "`NumpyOps`",
    "cpu": "`TorchOps` on CPU",
    "sim": "`sim`",
    "sim-mps": "`sim-mps`",
    "cuda": "CUDA",
    "mps": "MPS",
    "cupy": "`CupyOps`",
    "jax": "`JaxOps`",
}
NO_GPU = (
    "**No GPU has been run**: neither CUDA, ROCm, MPS, cupy and NCCL, nor mixed precision.\n"
    "[`make test-gpu`](docs/devices.md#checking-a-real-gpu) records a run here."
)
NAMESPACES = "separate network namespaces on one machine"
PLUGINS = {
    "`en_core_web_trf` and DistilBERT: thinc's annotations, states and gradients on a part of that "
    "corpus, on `NumpyOps` and `sim`. DistilBERT also trained, saved and reloaded": (
        "plugins",
        "test_transformers",
    ),
    "TensorFlow with Keras 3, on CPU. It loads what stock thinc has saved": (
        "plugins",
        "test_tensorflow",
    ),
    "The same with Keras 2, where stock thinc also loads what we save": (
        "keras-2",
        "test_tensorflow",
    ),
    "`en_core_web_sm` in gunicorn and uWSGI, in joblib, `DataLoader` and Dask workers, and in a "
    "PyInstaller bundle, with thinc's annotations": ("servers", "test_servers"),
    f"`torchinc train` over gloo, on two {NAMESPACES}: a small CNN and a small transformer get "
    "the weights of two ranks on one host, also when resumed after a kill or a cut link": (
        "hosts",
        "test_torchrun",
    ),
    f"`en_core_web_sm` in Dask workers on two {NAMESPACES}: thinc's annotations, also when a "
    "worker is killed": ("hosts", "test_dask"),
    f"`en_core_web_sm` in standalone Spark, with the driver and the workers on {NAMESPACES}: "
    "thinc's annotations under the hook, from a pickle and from an export": ("spark", "test_spark"),
    "The parser's and entity recognizer's steps in `en_core_web_trf`, `de_core_news_sm` and "
    "`es_core_news_md` give spaCy's own annotations, on `NumpyOps` and `sim`": (
        "steps",
        "test_released_steps",
    ),
    "JAX arrays in and out of the other backends, on CPU": ("jax", "test_jax"),
    "`JaxOps` on CPU, with and without x64: each layer, and a BiLSTM tagger's losses, "
    "beside `NumpyOps`": ("jax", "test_jax_ops"),
    "MXNet, on CPU": ("mxnet", "test_mxnet"),
    "Nsight Systems: the names, nesting and colours of ranges, on CPU": ("nsight", "test_nsight"),
}

EXPORT = {
    "test_export_routes": "Every other layer, and generated trees, through `torch.export`, "
    "`torch.compile(fullgraph=True)` and ONNX Runtime: within 1e-4, at other sizes than traced",
    "test_export_pipelines": "`en_core_web_sm`, `en_core_web_md` and `de_core_news_sm` as ONNX, "
    "without torch: thinc's annotations on at least 99.95% of tokens. Entities also in Node.",
    "test_export_random": "Pipelines drawn from spaCy's architectures and settings, as ONNX",
    "test_export_wheel": "An export as a wheel, without torch: `spacy evaluate` and gunicorn",
    "test_export_transformers": "`en_core_web_trf` and a fine-tuned DistilBERT as wheels, without "
    "torch: thinc's annotations on at least 99.95% of tokens. Small models of other architectures.",
    "test_export_large": "A network of over 2 GB as ONNX",
}

DOWNSTREAM = {
    "spacy_experimental": "Its biaffine parser and coreference component, trained and reloaded",
    "coreferee": "Its ensemble, trained, reloaded and annotating with `en_core_web_md`",
    "sense2vec": "A table of senses, saved, loaded into a pipeline and queried",
    "spacy_ewc": "Fisher information, and penalized updates of `en_core_web_sm`'s recognizer",
    "huspacy": "Its edit-tree lemmatizer, trained and reloaded",
    "spacy_wrap": "A DistilBERT sentiment classifier in a pipeline",
}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def quoted(names):
    return ", ".join(f"`{name}`" for name in sorted(names)) or "None"


def status(run, module):
    """How a test module fared, in whichever folder it is. The slow tests count as "tests" too."""
    outcomes = [
        outcome
        for name in (run, f"slow-{run}")
        for path, outcome in RESULTS.get(name, {}).get("modules", {}).items()
        if path.rpartition(".")[2] == module
    ]
    outcome = min(outcomes, key=OUTCOMES.index, default=None)
    return {"passed": "Run", "failed": "**Failed**"}.get(outcome, "Not run")


def passed_cases(test):
    return {case for result in RESULTS.values() for case in result.get(test, ())}


def methods_by_backend():
    """Methods that fare alike share a row."""
    cases, rows = passed_cases("test_each_method_on_each_backend"), defaultdict(list)
    for name, _ in inspect.getmembers(thinc.api.Ops, inspect.isfunction):
        if name[0] != "_":
            rows[tuple(f"{backend}-{name}" in cases for backend in BACKENDS)].append(name)
    return rows


def cell(backend, passed):
    return "Not run" if not passed else "Simulated" if backend.startswith("sim") else "Run"


def surface():
    """For each of thinc's packages: its modules, its public names, and those that we lack."""
    found = defaultdict(lambda: [0, 0, []])
    # A package holds its submodules once they are imported, so import them all before counting.
    pairs = {module: with_counterpart(module) for module in ("thinc", *MODULES)}
    for module, (theirs, ours) in pairs.items():
        names = importable_from(theirs)
        row = found[".".join(module.split(".")[:2])]
        row[0] += 1
        row[1] += len(names)
        row[2] += [name for name in names if not hasattr(ours, name)]
    return found


def registries():
    for name in "layers", "optimizers", "schedules", "losses", "initializers", "ops":
        theirs, ours = (set(getattr(each.registry, name).get_all()) for each in (thinc, torchinc))
        theirs, ours = (
            {key for key in keys if not key.startswith("spacy")} for keys in (theirs, ours)
        )
        yield f"`{name}`", len(theirs), quoted(theirs - ours), quoted(ours - theirs)


def suites():
    for label, run, name in [
        ("thinc's", "thinc", "thinc"),
        ("spaCy's, for the parts that use thinc", "spacy", "spacy"),
        ("The same, with `TORCHINC_DEVICE=cpu`", "spacy-torch", "spacy"),
    ]:
        yield (
            label,
            f"{PASS_ON_THINC[name]:,}",
            f"{RESULTS[run]['passed']:,}",
            RESULTS[run]["failed"],
        )


def pipelines():
    cases = passed_cases("test_pretrained_on_a_device")
    for name in "en_core_web_sm", "en_core_web_md":
        cells = [cell(device, f"{name}-{device}" in cases) for device in list(BACKENDS)[1:6]]
        yield f"`{name}`", status("tests", "test_spacy"), *cells


def downstream():
    def cells(test, prefix=""):
        return [
            cell(backend, prefix + backend in passed_cases(test)) for backend in ("numpy", "sim")
        ]

    yield "`spacy-experimental`", "37 of its own tests", *cells("test_what_passes_on_thinc_passes")
    for name, use in DOWNSTREAM.items():
        yield f"`{name.replace('_', '-')}`", use, *cells("test_published_package", f"{name}-")


def not_exported():
    names = defaultdict(list)
    for case, reason in NOT_EXPORTED.items():
        names[reason].append(case.split()[0])
    return [(quoted(group), reason) for reason, group in names.items()]


def environments():
    for name, result in RESULTS.items():
        if "versions" in result:
            versions = ", ".join(f"{key} {value}" for key, value in result["versions"].items())
            yield (
                f"`{name.removeprefix('python-')}`",
                result["commit"],
                versions,
                f"{result['passed']:,}",
                f"{result['skipped']:,}",
                result["failed"],
            )


def gpus():
    """What `make test-gpu` has recorded."""
    sections = []
    for name, result in RESULTS.items():
        if name.startswith("gpu-"):
            steps = [(key, each["outcome"].capitalize()) for key, each in result["steps"].items()]
            timings = [
                (row["workload"], f"{row['baseline']} costs {row['ratio']:.2f} times as much")
                for row in result["benchmarks"]
            ]
            sections.append(table([f"{result['device']['model']} (`{name}`)", ""], steps + timings))
    return "\n\n".join(sections) or NO_GPU


def render():
    methods, names = methods_by_backend(), surface()
    counts = {
        backend: sum(len(group) for row, group in methods.items() if row[position])
        for position, backend in enumerate(BACKENDS)
    }
    keys, total = list(registries()), sum(map(len, methods.values()))
    absent = sum(len(row[2]) for row in names.values())
    summary = [
        *(
            (BACKENDS[backend], cell(backend, n) + (f": {n} of {total} methods" if n else ""))
            for backend, n in counts.items()
        ),
        (
            "thinc's public names",
            f"{sum(row[1] for row in names.values()):,}, with {absent} absent",
        ),
        (
            "Registry keys",
            f"{sum(row[1] for row in keys)}, absent: {'; '.join({r[2] for r in keys})}",
        ),
        ("Upstream suites", f"{sum(row[3] for row in suites())} failures"),
        ("`en_core_web_sm`, `en_core_web_md`", status("tests", "test_spacy")),
        ("Transformer pipelines", status("plugins", "test_transformers")),
        ("TensorFlow", status("plugins", "test_tensorflow")),
        ("MXNet", status("mxnet", "test_mxnet")),
        ("Published plugins", status("downstream", "test_downstream_packages")),
        ("gunicorn, uWSGI, joblib, Dask, PyInstaller", status("servers", "test_servers")),
        ("Two gloo ranks on one machine", status("tests", "test_train_command")),
        (f"Training, on {NAMESPACES}", status("hosts", "test_torchrun")),
        (f"Dask, on {NAMESPACES}", status("hosts", "test_dask")),
        (f"Spark, on {NAMESPACES}", status("spark", "test_spark")),
        ("mypy, its plugin, and pyright", status("tests", "test_typing")),
    ]
    return Template((HERE / "matrix_template.md").read_text("utf8")).substitute(
        {name: version(name).partition("+")[0] for name in ("thinc", "spacy", "torch")},
        gpus=gpus(),
        summary=table(["What", "Status"], summary),
        methods=table(
            ["Methods", *BACKENDS.values()],
            [(quoted(group), *map(cell, BACKENDS, row)) for row, group in methods.items()],
        ),
        names=table(
            ["Package or module", "Modules", "Names", "Absent"],
            [(f"`{key}`", *row[:2], quoted(row[2])) for key, row in names.items()],
        ),
        registries=table(["Registry", "thinc's keys", "Absent", "Added"], keys),
        suites=table(["Suite", "Pass on thinc", "Pass on torchinc", "Fail"], suites()),
        left_out="\n".join(f"- `{name}`: {reason}." for name, reason in LEFT_OUT.items()),
        pipelines=table(["Pipeline", *list(BACKENDS.values())[:6]], pipelines()),
        plugins=table(
            ["What", "Status"],
            [(label, status(run, module)) for label, (run, module) in PLUGINS.items()],
        ),
        downstream=table(["Package", "What is compared", "`NumpyOps`", "`sim`"], downstream()),
        environments=table(
            ["Environment", "Commit", "Versions", "Pass", "Skip", "Fail"], environments()
        ),
        export=table(
            ["What", "Status"],
            [(label, status("export", module)) for module, label in EXPORT.items()],
        ),
        not_exported=table(["Layer", "Why not"], not_exported()),
        not_traced=quoted(NOT_TRACED),
        compiled=quoted(COMPILED_MODULES),
    )


def main(*options):
    if absent := [name for name in REMADE_BY_CI if name not in RESULTS]:
        return (
            f"build/results/ has no results for: {', '.join(absent)}. To make them, run:\n"
            "  make test test-slow upstream RECORD=1"
        )
    path, text = HERE.parent / "compat_matrix.md", render()
    if "--check" not in options:
        path.write_text(text, "utf8")
    elif (held := path.read_text("utf8")) != text:
        changes = "".join(difflib.unified_diff(held.splitlines(True), text.splitlines(True)))
        return f"{changes}\ncompat_matrix.md is stale. Run `make matrix`, and commit the result."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
