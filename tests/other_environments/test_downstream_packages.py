"""Published packages give stock thinc's results, on the default backend and on `sim`."""

import functools
import pickle
from importlib.util import find_spec
from pathlib import Path

import numpy
import pytest
from helpers import missing, run

JOBS = Path(__file__).with_name("downstream_jobs.py")


def learns(found):
    return found["losses"][-1] < found["losses"][0]


# Each job is named after its package. These show that its findings are worth comparing.
IS_SENSIBLE = {
    "spacy_experimental": lambda found: learns(found) and (1, "ROOT") in found["arcs"],
    "coreferee": lambda found: learns(found) and found["chains"][0] == [["Sarah", "She", "her"]],
    "sense2vec": lambda found: "keys|NOUN" in found["keys"] and found["best sense"] == "lock|NOUN",
    "spacy_ewc": lambda found: learns(found) and found["penalty"] > 0,
    "huspacy": lambda found: learns(found) and found["lemmas"][0] == "a kutya a kert fut",
    "spacy_wrap": lambda found: found["labels"][:2] == ["POSITIVE", "NEGATIVE"],
}
INSTALLED = list(filter(find_spec, IS_SENSIBLE))


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """What a package's job finds on a backend. They all share a process, as users' plugins do."""

    @functools.cache
    def run_jobs(backend):
        folder = tmp_path_factory.mktemp(backend)
        options = {"thinc": {}, "numpy": {"hook": "1"}, "sim": {"hook": "1", "device": "sim"}}
        output = run(JOBS, folder, *INSTALLED, timeout=1800, **options[backend])
        library, _, xp = output.splitlines()[-1].partition(" ")
        assert library == ("thinc" if backend == "thinc" else "torchinc")
        assert (xp == "<torchinc.xp[sim]>") == (backend == "sim")
        return folder

    def read(package, backend):
        folder = run_jobs(backend) / package
        assert (folder / "findings").exists(), (folder / "traceback").read_text()
        return pickle.loads((folder / "findings").read_bytes())

    return read


def assert_alike(actual, expected, where):
    assert type(actual) is type(expected), where
    if isinstance(expected, dict):
        assert list(actual) == list(expected), where
        for key in expected:
            assert_alike(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), where
        for index, pair in enumerate(zip(actual, expected)):
            assert_alike(*pair, f"{where}[{index}]")
    elif isinstance(expected, float | numpy.ndarray):
        numpy.testing.assert_allclose(actual, expected, 1e-3, 1e-5, err_msg=where, strict=True)
    else:
        assert actual == expected, where


@pytest.mark.parametrize("backend", ["numpy", "sim"])
@pytest.mark.parametrize("package", IS_SENSIBLE)
def test_published_package(findings, package, backend):
    if package not in INSTALLED:
        missing(f"{package} is not installed. Run: .ci/environments downstream")
    expected = findings(package, "thinc")
    assert IS_SENSIBLE[package](expected), expected
    assert_alike(findings(package, backend), expected, package)
