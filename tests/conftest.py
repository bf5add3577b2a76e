"""Stock thinc is the oracle here, loaded beside torchinc. Tests of the hook use child processes."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from torchinc import _hook
from torchinc.api import fix_random_seed

pytest.register_assert_rewrite("helpers")
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_configure():
    if _hook.is_active() or os.environ.get("TORCHINC_DEVICE"):
        raise pytest.UsageError("These tests compare with stock thinc: unset TORCHINC[_DEVICE].")


@pytest.fixture(autouse=True)
def seeded():
    fix_random_seed(0)


@pytest.fixture(scope="session", params=["en_core_web_sm", "en_core_web_md"])
def pipeline(request):
    from spacy.util import is_package

    if not is_package(request.param):
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"Not installed. Run: {sys.executable} -m spacy download {request.param}")
    return request.param
