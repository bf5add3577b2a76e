import pytest
from training_jobs import warm_process


@pytest.fixture(scope="session")
def jobs():
    with warm_process() as jobs:
        yield jobs
