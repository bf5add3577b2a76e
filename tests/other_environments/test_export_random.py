"""More of the random pipelines than `make test-slow` has time for."""

import pytest
from exported_folders import assert_random_pipeline_agrees, export_random_pipelines

SEEDS = range(6, 36)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("random")
    return root, export_random_pipelines(SEEDS, root)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_agrees_or_is_refused_by_name(seed, exports):
    assert_random_pipeline_agrees(seed, *exports)
