"""Run tests, and keep the results that compat_matrix.md is made from.

Usage: python .ci/record.py NAME [ARGS ...]

ARGS go to this Python, and have to run pytest. The results go to .ci/results/NAME.json, with the
commit that was tested, or to build/results/ if each CI run makes them again.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from importlib.metadata import distributions
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parent.parent
LIBRARIES = (
    "torch cupy numpy spacy thinc spacy-curated-transformers spacy-transformers transformers "
    "tensorflow keras tf-keras jax mxnet "
    "spacy-experimental coreferee sense2vec spacy-ewc huspacy spacy-wrap "
    "gunicorn pyuwsgi joblib dask pyspark pyinstaller onnx onnxscript onnxruntime"
)
# These are made again by each CI run, on whatever Python it has, and must come out the same.
REMADE_BY_CI = "tests", "slow-tests", "thinc", "spacy", "spacy-torch"
# Tests whose cases the matrix lists one by one.
ITEMIZED = (
    "test_each_method_on_each_backend",
    "test_pretrained_on_a_device",
    "test_published_package",
    "test_what_passes_on_thinc_passes",
)
OUTCOMES = "failed", "passed", "skipped"


def path_of(name):
    return ROOT / ("build" if name in REMADE_BY_CI else ".ci") / "results" / f"{name}.json"


def outcome_of(case):
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    is_xfail = case.find("properties/property[@name='xfail']") is not None
    return "skipped" if is_xfail or case.find("skipped") is not None else "passed"


def versions():
    installed = {
        re.sub(r"[-_](cpu|cuda\d+x)$", "", each.name.lower()).replace("_", "-"): each.version
        for each in distributions()
    }
    found = {name: installed[name] for name in LIBRARIES.split() if name in installed}
    if shutil.which("nsys"):
        found["nsys"] = subprocess.check_output(["nsys", "--version"], text=True).split()[-1]
    return {"Python": platform.python_version(), **found}


def commit():
    """The commit under test, with a plus sign if the package or its tests differ from it."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    try:
        is_edited = git("status", "--porcelain", "--", "torchinc", "tests", "examples")
        return git("rev-parse", "--short", "HEAD") + ("+" if is_edited else "")
    except (OSError, subprocess.CalledProcessError):  # A copy of the files alone.
        return os.environ.get("COMMIT", "Not recorded")


def summary(name, *reports):
    cases = [case for each in reports for case in ElementTree.parse(each).iter("testcase")]
    cases = [case for case in cases if case.get("name")]  # An interrupt leaves one with none.
    groups, itemized = defaultdict(set), defaultdict(list)
    for case in cases:
        module, test = case.get("classname").removeprefix("tests."), case.get("name")
        groups[module].add(outcome_of(case))
        if test.startswith(ITEMIZED) and outcome_of(case) == "passed":
            function, _, parameters = test.partition("[")
            itemized[function].append(parameters.removesuffix("]"))
    modules = {key: min(found, key=OUTCOMES.index) for key, found in sorted(groups.items())}
    counts = Counter(map(outcome_of, cases))
    result = {"failed": counts["failed"]}
    if name.endswith("tests"):
        result |= {"modules": modules, **{key: sorted(each) for key, each in itemized.items()}}
    elif name in REMADE_BY_CI:
        result["passed"] = counts["passed"]
    else:
        result |= {"passed": counts["passed"], "skipped": counts["skipped"], "versions": versions()}
        if not name.startswith(("python", "spacy")):
            result |= {"modules": modules, **{key: sorted(each) for key, each in itemized.items()}}
    return result


def main(name, *arguments):
    tested = {} if name in REMADE_BY_CI else {"commit": commit()}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        environment = {**os.environ, "PYTEST_ADDOPTS": f"--junitxml={report}"}
        status = subprocess.call([sys.executable, *arguments], env=environment)
        if report.exists():
            results = path_of(name)
            results.parent.mkdir(parents=True, exist_ok=True)
            result = summary(name, report) | tested
            results.write_text(json.dumps(result, indent=1, sort_keys=True) + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
