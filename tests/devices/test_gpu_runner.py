"""The script behind `make test-gpu`, which gets few chances to run."""

import importlib
import os
import time

import pytest
from helpers import ROOT


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / ".ci")
    return importlib.import_module("gpu")


def test_a_step_can_fail_or_run_out_of_time(gpu, tmp_path):
    def step(code, seconds=60):
        return gpu.Run(tmp_path, dict(os.environ)).step(
            "step", ["-Sc", code], time.monotonic() + seconds
        )

    assert step("pass")["outcome"] == "passed"
    failed = step("raise SystemExit('the reason')")
    assert (failed["outcome"], failed["output"]) == ("failed", ["the reason"])
    assert step("import time; time.sleep(60)", 0.2)["outcome"] == "out of time"
    assert step("pass", 0)["outcome"] == "out of time"


def test_a_step_whose_tests_all_skip_has_not_passed(gpu, tmp_path):
    report = tmp_path / "report.xml"
    report.write_text('<suite><testcase name="a"><skipped message="No GPU."/></testcase></suite>')
    result = gpu.counted(report, "passed")
    assert (result["outcome"], result["reason"]) == ("not run", "No GPU.")


def test_each_check_names_tests_that_exist(gpu):
    for check in gpu.CHECKS:
        code = "".join((ROOT / "tests" / path).read_text("utf8") for path in check.tests.split())
        words = set(check.selection.replace("(", " ").replace(")", " ").split())
        assert [word for word in words - {"and", "or", "not"} if word not in code] == []
