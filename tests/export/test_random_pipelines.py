"""An export of any of spaCy's architectures and settings equals its original on stock thinc."""

import pytest
from exported_folders import assert_random_pipeline_agrees, export_random_pipelines

pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow

SEEDS = range(6)  # Enough for each factory. `make test-export` draws more.


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("random")
    return root, export_random_pipelines(SEEDS, root)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_agrees_or_is_refused_by_name(seed, exports):
    assert_random_pipeline_agrees(seed, *exports)
