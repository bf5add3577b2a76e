import pytest
from network import Unavailable, network


@pytest.fixture
def hosts(tmp_path):
    try:
        with network(tmp_path) as hosts:
            yield hosts
    except Unavailable as error:
        pytest.exit(str(error), returncode=1)
