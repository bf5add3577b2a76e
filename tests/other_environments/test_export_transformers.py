"""Published transformers as wheels, and small random ones of more architectures."""

import pytest
import spacy
from exported_folders import (
    ODD_TEXTS,
    agreement,
    annotations,
    assert_same_outcome,
    export,
    export_many,
    installed,
    load,
)
from helpers import PROGRAMS, run
from spacy_jobs import texts
from tiny_transformers import texts as made_up_texts
from transformer_exports import with_architecture

from torchinc._padding.hugging_face import ARCHITECTURES

# The first texts are also given one at a time, and thinc fails on whitespace alone.
CORPUS = ["", "😀😀 a 👩‍👩‍👧", f"One {'xq' * 200} two.", *texts(), *ODD_TEXTS]


@pytest.mark.parametrize("name", ["en_core_web_trf", "distilbert"])
def test_a_wheel_gives_the_originals_annotations(name, tmp_path):
    if name == "distilbert":
        name = tmp_path / "original"
        run(PROGRAMS / "fine_tuning.py", name, hook="1", timeout=1800)
    export(name, tmp_path / "exported")
    python = installed(tmp_path / "exported", "shipped", tmp_path)
    found = annotations("en_shipped", CORPUS, tmp_path, python=python, timeout=1800)
    expected = annotations(name, CORPUS, tmp_path, timeout=3600)
    print(name, counts := agreement(found, expected))
    assert all(same >= 0.9995 * total > 0 for same, total in counts.values())
    entity_labels = {row[-1] for doc in expected["results"]["batches"] for row in doc["tokens"]}
    assert len(entity_labels) > 3


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("architectures")
    for name in ARCHITECTURES:
        with_architecture(name, root / f"{name}-model").to_disk(root / name)
    assert export_many(*(root / name for name in ARCHITECTURES)) == {}
    return root


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architectures(name, root):
    pipelines = load(root / f"{name}-onnx"), spacy.load(root / name)
    assert assert_same_outcome(*pipelines, lambda nlp: nlp.pipe(made_up_texts()))
