"""Check and time torchinc on this machine's GPU, and write one file of results.

Usage: python .ci/gpu.py [--device D] [--corpus FILE] [--minutes M] [--jobs N]

It goes on past failures, and stops whatever is still running when the time is up. It needs pytest
and hypothesis, and no network. With `--device sim` it rehearses, and compat_matrix.md ignores that.
"""

import argparse
import hashlib
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import record
from record import ROOT

SHARE_FOR_CHECKS = 0.65  # The rest of the time is kept for the benchmarks, which run alone.
SECONDS_TO_WIND_UP = 5
LINES_KEPT = 60  # Of a failed step's output.


class Check(NamedTuple):
    name: str
    tests: str
    selection: str = ""
    needs: tuple[str, ...] = ()


SPACY = "spacy", "thinc", "en_core_web_sm"
PLUGINS = "spacy", "thinc", "spacy_transformers", "spacy_curated_transformers"
CHECKS = [  # The longest first.
    Check("Small transformers", "transformer_pipelines/test_regrouping.py", "device_", PLUGINS),
    Check(
        "spaCy's annotations",
        "spacy/test_spacy.py",
        "(test_pretrained_on_a_device or test_docs_on_a_device) and en_core_web_sm",
        SPACY,
    ),
    Check("spaCy's training", "spacy/test_on_devices.py", "test_device_", SPACY),
    Check(
        "Device arrays",
        "devices/test_array.py devices/test_functions.py devices/test_programs.py "
        "devices/test_host_fallback.py",
    ),
    Check("Ops methods", "ops/test_ops.py ops/test_layouts.py", "not cblas"),
    Check("Layers and training", "devices/test_models.py devices/test_own_code.py"),
    Check("Repeatable answers", "devices/test_repeating.py"),
    Check("CupyOps", "devices/test_cupy.py", needs=("cupy",)),
    Check("One-rank group", "devices/test_tools.py", "one_rank"),
    Check(
        "NVTX ranges",
        "devices/test_tools.py profiling/test_ranges.py",
        "ranges_hold or ranges_balance",
    ),
    Check("Profiler's device times", "devices/test_tools.py", "device_times"),
    Check("Mixed precision", "devices/test_tools.py", "mixed_precision"),
]
# Each script, and the packages of which it needs one.
BENCHMARKS = {
    "Benchmarks": ("benchmarks/device.py", ("torch",)),
    "Transformer benchmarks": (
        "benchmarks/transformer_device.py",
        ("en_core_web_trf", "spacy_transformers"),
    ),
}
# In a child, so that this process holds no GPU and survives whatever the driver does.
DESCRIBE_DEVICE = """
import json, platform, sys, torch
from torchinc import api
if not sys.argv[1]:
    api.require_gpu()
device = (api.TorchOps(sys.argv[1]) if sys.argv[1] else api.get_current_ops()).device
name = sys.argv[1] if device.type == "sim" and sys.argv[1] else device.type
model = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
print(json.dumps({"name": name, "model": model, "CUDA": torch.version.cuda}))
"""


class Run:
    def __init__(self, folder, environment):
        self.folder, self.environment = Path(folder), environment

    def step(self, name, arguments, deadline, **environment):
        """Run Python until it ends or the deadline comes."""
        start, log = time.monotonic(), self.folder / f"{name}.log"
        if start >= deadline:
            return {"outcome": "out of time", "seconds": 0}
        with log.open("w") as output:
            child = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=ROOT,
                env=self.environment | environment,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                outcome = "failed" if child.wait(deadline - start) else "passed"
            except subprocess.TimeoutExpired:
                outcome = "out of time"
            finally:
                stop(child)
        result = {"outcome": outcome, "seconds": round(time.monotonic() - start)}
        if outcome != "passed":
            result["output"] = log.read_text(errors="replace").splitlines()[-LINES_KEPT:]
        return result

    def check(self, check, deadline):
        if absent := [name for name in check.needs if find_spec(name) is None]:
            result = {"outcome": "not run", "reason": f"needs {', '.join(absent)}"}
        else:
            report = self.folder / f"{check.name}.xml"
            paths = (f"tests/{path}" for path in check.tests.split())
            options = "-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={report}"
            arguments = "-m", "pytest", *options, "-k", check.selection, *paths
            result = self.step(check.name, arguments, deadline, OMP_NUM_THREADS="1")
            result |= counted(report, result["outcome"])
        print(f"{check.name}: {result['outcome']}", flush=True)
        return result

    def benchmark(self, name, arguments, any_of, deadline):
        """The step's result, and the rows that it measured."""
        if not any(map(find_spec, any_of)):
            return {"outcome": "not run", "reason": f"needs {' or '.join(any_of)}"}, []
        timings = self.folder / f"{name}.json"
        result = self.step(name, [*arguments, "--json", timings], deadline)
        rows = json.loads(timings.read_text()) if timings.exists() else []
        if result["outcome"] == "passed" and not rows:
            result |= {"outcome": "not run", "reason": "needs a pipeline"}
        return result, rows


def stop(child):
    """An interrupt comes first, so that pytest reports what it has done."""
    for number in signal.SIGINT, signal.SIGKILL:
        if child.poll() is None:
            os.killpg(child.pid, number) if hasattr(os, "killpg") else child.kill()
            try:
                child.wait(SECONDS_TO_WIND_UP)
            except subprocess.TimeoutExpired:
                continue


def counted(report, outcome):
    """Tests by outcome. A step whose tests were all skipped hasn't passed."""
    if not report.exists():
        return {}
    cases = [case for case in ElementTree.parse(report).iter("testcase") if case.get("name")]
    outcomes = list(map(record.outcome_of, cases))
    result = {name: outcomes.count(name) for name in record.OUTCOMES}
    reasons = {each.get("message") for case in cases for each in case.iter("skipped")}
    if reasons:
        result["reason"] = " ".join(sorted(reasons))
    if outcome == "passed" and not result["passed"]:
        result["outcome"] = "not run"
    return result


def source_digest():
    """Tells which code ran where the checkout has no history."""
    digest = hashlib.sha256()
    for path in sorted((ROOT / "torchinc").rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def print_summary(result, path):
    for name, step in result["steps"].items():
        if "output" in step:
            print(f"\n--- {name}", *step["output"], sep="\n")
    print(f"\n{result['device']['name']} ({result['device']['model']}), commit {result['commit']}")
    for name, step in result["steps"].items():
        counts = ", ".join(f"{step[key]} {key}" for key in record.OUTCOMES if step.get(key))
        details = "; ".join(filter(None, (counts, step.get("reason"))))
        print(f"  {name:<26}{step['outcome']:<13}{step.get('seconds', 0):>4} s  {details}".rstrip())
    for row in result["benchmarks"]:
        better = "fast" if "seconds" in row else "small"
        print(f"  {row['workload']}: {row['ratio']:.2f} times as {better} as {row['baseline']}")
    print(f"It took {result['seconds']} s. The results are in {path.relative_to(ROOT)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="", choices=["cuda", "mps", "sim", "sim-mps"])
    parser.add_argument("--corpus", type=Path, help="a CoNLL-U file, in place of Python's help")
    parser.add_argument("--minutes", type=float, default=7.5, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=min(6, os.cpu_count()), help="checks at once")
    args = parser.parse_args()
    start, seconds = time.monotonic(), 60 * args.minutes
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "TORCHINC_DEVICE")}
    search_path = filter(None, [str(ROOT), *os.getenv("PYTHONPATH", "").split(os.pathsep)])
    environment |= {"TORCHINC": "0", "PYTHONPATH": os.pathsep.join(search_path)}
    if args.corpus:
        if not args.corpus.is_file():
            parser.error(f"there is no file {args.corpus}")
        environment["TEST_CORPUS"] = str(args.corpus.resolve())
    describe = [sys.executable, "-c", DESCRIBE_DEVICE, args.device]
    found = subprocess.run(describe, env=environment, capture_output=True, text=True, timeout=120)
    if found.returncode:
        return found.stderr.strip().rpartition("\n")[2] or f"Python ended with {found.returncode}."
    device = json.loads(found.stdout.splitlines()[-1])

    with tempfile.TemporaryDirectory() as folder:
        run = Run(folder, environment | {"TEST_DEVICES": device["name"]})
        with ThreadPoolExecutor(args.jobs) as pool:
            done = pool.map(run.check, CHECKS, [start + SHARE_FOR_CHECKS * seconds] * len(CHECKS))
            steps = {check.name: result for check, result in zip(CHECKS, done)}
        options = [device["name"], *(["--corpus", args.corpus.resolve()] if args.corpus else [])]
        rows = []
        for name, (script, any_of) in BENCHMARKS.items():
            steps[name], found = run.benchmark(name, [script, *options], any_of, start + seconds)
            rows += found
        result = record.summary("gpu", *run.folder.glob("*.xml")) | {
            "commit": record.commit(),
            "source": source_digest(),
            "device": device,
            "system": f"{platform.platform()}, {os.cpu_count()} cores",
            "steps": steps,
            "benchmarks": rows,
            "seconds": round(time.monotonic() - start),
        }
    home = "build" if device["name"].startswith("sim") else ".ci"
    path = ROOT / home / "results" / f"gpu-{device['name']}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result, indent=1) + "\n")
    print_summary(result, path)
    return int(any(step["outcome"] in ("failed", "out of time") for step in steps.values()))


if __name__ == "__main__":
    sys.exit(main())
