"""Released pipelines as ONNX, without torch and in Node.

TORCH_FREE_PYTHON names a Python with no torch, and NODE_PATH has onnxruntime-web.
"""

import json
import os
import subprocess
from functools import cache

import pytest
import spacy
from exported_folders import ODD_TEXTS, agreement, annotations, export
from helpers import ROOT, run_code
from spacy_jobs import texts


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def folder_of(name):
        export(name, folder := tmp_path_factory.mktemp(name))
        return folder

    return folder_of


@pytest.mark.parametrize("name", ["en_core_web_sm", "en_core_web_md", "de_core_news_sm"])
def test_released_pipelines(name, exported, tmp_path):
    corpus = [*ODD_TEXTS, *texts(), " ".join(texts())]
    found = annotations(exported(name), corpus, tmp_path, python=os.environ["TORCH_FREE_PYTHON"])
    assert not found["has_torch"]
    counts = agreement(found, annotations(name, corpus, tmp_path))
    print(name, counts)
    assert all(same >= 0.9995 * total > 0 for same, total in counts.values())


def test_several_threads_under_gevent(exported):
    code = """
        from gevent import monkey
        monkey.patch_all()
        import pipeline
        docs = pipeline.load(threads=2).pipe(["Ada Lovelace lived in London. " * 100] * 20)
        print(*{sum(ent.text == "London" for ent in doc.ents) for doc in docs})
    """
    assert run_code(code, cwd=exported("en_core_web_sm")).split() == ["100"]


def test_entities_in_node(exported, tmp_path):
    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    docs = list(map(nlp.make_doc, texts()[:30]))
    names = "NORM", "PREFIX", "SUFFIX", "SHAPE", "SPACY", "IS_SPACE"
    tokens = [
        [dict(zip(names, map(str, row))) for row in doc.to_array(names).tolist()] for doc in docs
    ]
    (path := tmp_path / "tokens.json").write_text(json.dumps(tokens))
    command = "node", ROOT / "examples/entities_in_node.cjs", exported("en_core_web_sm"), path
    expected = [[[e.start, e.end, e.label_] for e in doc.ents] for doc in nlp.pipe(docs)]
    assert json.loads(subprocess.check_output(command)) == expected and any(expected)
