"""Stock thinc is the oracle here, loaded beside torchinc. Tests of the hook use child processes."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from torchinc._startup import hook
from torchinc.api import fix_random_seed

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Child processes inherit it.

# These need libraries of their own, which .ci/environments installs.
collect_ignore = ["hosts", "other_environments", "servers", "spark", "transformer_pipelines"]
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


def pytest_configure(config):
    config.pluginmanager.import_plugin("simulator_skips")  # As a plugin, it reaches examples/ too.
    if hook.is_active() or os.environ.get("TORCHINC_DEVICE"):
        raise pytest.UsageError("These tests compare with stock thinc: unset TORCHINC[_DEVICE].")


@pytest.fixture(autouse=True)
def seeded():
    fix_random_seed(0)


def installed_pipeline(name):
    from helpers import missing
    from spacy.util import is_package

    if not is_package(name):
        missing(f"Not installed. Run: {sys.executable} -m spacy download {name}")
    return name


@pytest.fixture(
    scope="session",
    params=["en_core_web_sm", pytest.param("en_core_web_md", marks=pytest.mark.slow)],
)
def pipeline(request):
    return installed_pipeline(request.param)


@pytest.fixture(scope="session")
def small_pipeline():
    return installed_pipeline("en_core_web_sm")
