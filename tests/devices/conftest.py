"""Tests that need neither thinc nor spaCy. `make test-gpu` runs them on the real GPU."""

import pytest
from backends import DEVICES

from torchinc.api import TorchOps


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def ops(device):
    return TorchOps(device)
