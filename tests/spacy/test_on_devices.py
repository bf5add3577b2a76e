"""What spaCy's pipelines cost a device, and how they train there."""

import functools
import pickle
import tempfile
from pathlib import Path

import pytest
from backends import DEVICES
from helpers import PROGRAMS, run

pytestmark = pytest.mark.slow
accelerators = pytest.mark.parametrize(
    "device", [d for d in DEVICES if d not in ("cpu", "sim-mps")]
)


@functools.cache
def job(name, device):
    """On stock thinc, if there is no device."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        run(PROGRAMS / "device_jobs.py", result, name, hook="1" if device else None, device=device)
        used, output = pickle.loads(result.read_bytes())
    assert (f"[{device}" if device else "numpy") in used
    return output


@pytest.mark.parametrize("kind,limit", [("predict", 50), ("update", 150)])
def test_crossings_are_few_and_do_not_grow_with_the_batch(small_pipeline, kind, limit):
    by_size = job("crossings", "sim")[kind]
    totals = {size: each["to_device"] + each["to_host"] for size, each in by_size.items()}
    print(*by_size.items(), sep="\n")
    smallest, *larger = totals.values()
    assert 0 < max(larger) <= smallest <= limit, totals
    assert all(each["waits"] == each["to_host"] for each in by_size.values())
    assert kind == "update" or not any(each["nondeterministic"] for each in by_size.values())


@accelerators
def test_device_follows_thincs_training(device):
    (losses, *rest), (expected, *expected_rest) = job("training", device), job("training", "")
    assert losses == [pytest.approx(each, rel=1e-3) for each in expected]
    assert losses[-1]["tok2vec"] > 0 and losses[-1]["tagger"] < losses[0]["tagger"]
    assert rest == expected_rest


@accelerators
def test_device_repeats_a_pipeline_bit_for_bit(small_pipeline, device):
    untrained, first, second = job("repeated", device)
    assert first[0] == second[0]
    assert all(untrained[name] != first[1][name] for name in ("tok2vec", "tagger", "parser", "ner"))
    assert device == "mps" or first[1] == second[1]  # torch has no deterministic mode for MPS.


def test_beside_a_cupy_that_cannot_use_the_driver():
    lines = run(PROGRAMS / "unusable_cupy.py", hook="1").splitlines()
    assert lines == ["seeding works", "parsing works", "editing works"]
