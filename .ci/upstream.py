"""Run thinc's or spaCy's own tests on torchinc, unedited, from the installed package.

Usage: python .ci/upstream.py (thinc | spacy) [pytest options]
"""

import os
import sys
import tempfile

import pytest

import torchinc

SPACY_MODULES = (
    "pipeline parser training serialize vocab_vectors doc test_models test_language test_misc "
    "test_architectures test_pickles test_ty test_registry_population test_factory_registrations"
)
MODULES = {"thinc": ["thinc.tests"], "spacy": [f"spacy.tests.{m}" for m in SPACY_MODULES.split()]}

# As many as pass on stock thinc 10.0.0, so that a test that turns into a skip is noticed.
PASS_ON_THINC = {"thinc": 1294, "spacy": 1264}

LEFT_OUT = {
    "thinc/tests/layers/test_mnist.py": "downloads data",
    "thinc/tests/layers/test_basic_tagger.py": "downloads data",
    "thinc/tests/model/test_model.py::test_with_debug": "downloads data",
    "thinc/tests/mypy/test_mypy.py": "mypy reads the installed thinc's source, not ours",
}

DEVICE = os.environ.get("TORCHINC_DEVICE")


class Suite:
    passed = 0

    def pytest_collection_modifyitems(self, config, items):
        def left_out(item):
            path = item.path.as_posix()
            return any(name.endswith(tuple(LEFT_OUT)) for name in (path, f"{path}::{item.name}"))

        config.hook.pytest_deselected(items=[item for item in items if left_out(item)])
        items[:] = [item for item in items if not left_out(item)]
        for item in items:  # So that record.py leaves these out too: some pass by chance.
            item.user_properties += [("xfail", True)] * bool(item.get_closest_marker("xfail"))
        # These tests call float() on one-element arrays, which numpy 2.4 refuses.
        if ops_tests := sys.modules.get("thinc.tests.backends.test_ops"):
            ops_tests.float = lambda value: float(value.item() if hasattr(value, "item") else value)

    def pytest_runtest_setup(self):
        # Some tests call require_cpu(), which would put all the later ones on NumpyOps.
        if DEVICE:
            from torchinc.api import TorchOps, set_current_ops

            set_current_ops(TorchOps(DEVICE))

    def pytest_runtest_logreport(self, report):
        counts = type(report) is pytest.TestReport and not hasattr(report, "wasxfail")
        self.passed += counts and report.when == "call" and report.passed


def main(name, *options):
    torchinc.install()
    suite = Suite()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # Away from our own pytest settings.
        quiet = ["-q", "--disable-warnings", "-p", "no:cacheprovider", "--hypothesis-seed=0"]
        status = pytest.main([*quiet, "--pyargs", *MODULES[name], *options], plugins=[suite])
    if sys.modules["thinc"] is not torchinc:
        return "The tests ran on stock thinc."
    if not options and suite.passed < PASS_ON_THINC[name]:
        return f"{suite.passed} tests passed, where {PASS_ON_THINC[name]} pass on thinc."
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
