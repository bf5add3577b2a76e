"""spacy-experimental's own tests, unedited, from the installed package."""

from importlib.util import find_spec
from xml.etree import ElementTree

import pytest
from helpers import missing, run

# The others train for many steps, or test a tree decoder that has no use for thinc.
SELECTED = "not overfit and not mismatch and not mst and not incomplete"
PASS_ON_THINC = 37

SUITE = """
import sys, pytest, thinc.api
pytest.main(["-q", "--pyargs", "spacy_experimental", "--junitxml=report.xml", *sys.argv[1:]])
print(thinc.__name__, thinc.api.get_current_ops().xp)
"""


def passing_tests(folder, **options):
    """Their names, and what was printed. In this folder, our own pytest settings don't apply."""
    output = run("-c", SUITE, "-k", SELECTED, cwd=folder, timeout=1800, **options)
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {
        f"{case.get('classname')}::{case.get('name')}" for case in cases if not len(case)
    }, output


@pytest.fixture(scope="module")
def on_thinc(tmp_path_factory):
    if find_spec("spacy_experimental") is None:
        missing("spacy-experimental is not installed. Run: .ci/environments downstream")
    passed, output = passing_tests(tmp_path_factory.mktemp("thinc"))
    assert output.splitlines()[-1].startswith("thinc ")
    assert len(passed) == PASS_ON_THINC, output
    return passed


@pytest.mark.parametrize("backend", ["numpy", "sim"])
def test_what_passes_on_thinc_passes(backend, on_thinc, tmp_path):
    passed, output = passing_tests(tmp_path, hook="1", device="" if backend == "numpy" else backend)
    library, _, xp = output.splitlines()[-1].partition(" ")
    assert library == "torchinc" and backend in xp
    assert not on_thinc - passed, output
