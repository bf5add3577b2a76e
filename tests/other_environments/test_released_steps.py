"""Our parser and entity recognizer beside spaCy's, in pipelines that CI doesn't fetch."""

import pytest
from helpers import PROGRAMS, run


@pytest.mark.parametrize("device", ["", "sim"], ids=["numpy", "sim"])
@pytest.mark.parametrize("name", ["en_core_web_trf", "de_core_news_sm", "es_core_news_md"])
def test_annotations(name, device):
    print(run(PROGRAMS / "steps" / "released.py", name, hook="1", device=device, timeout=1800))
