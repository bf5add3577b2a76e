"""An export is compared with its original, and is written only if that finds no fault."""

import json
import pickle
import re

import pytest
import spacy
from exported_folders import assert_same_docs, load
from helpers import PROGRAMS, run

pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow

TEXTS = ["Ada met Bob in Oslo. The cats paid them well!", "One"]
AGREES = "^Agreement with the original"


def disagrees(name, how):
    return f"^Refused. The export of '{name}' disagrees .* nothing was written.*{how}"


OUTCOMES = {
    **{
        f"{name}'s scores": disagrees(name, "Its scores for '.*' are off by up to")
        for name in ("tok2vec", "parser", "ner", "spancat", "entity_linker")
    },
    "tagger's scores": disagrees("tagger", "off by up to 0.05"),
    "not a number": disagrees("tagger", "off by up to nan"),
    "near tie": f"{AGREES}.*tags +precision +0.00%.*a near tie the other way in 3 of the texts",
    "no tie": disagrees("tagger", "off by up to 0.001.*Among the tags in 'Ada met.* 'Ada' A"),
    "lost tags": disagrees("tagger", "Among the tags .* only the original has 'Ada' A"),
    "lost heads": disagrees("parser", "only the original has"),
    "another rule": disagrees("attribute_ruler", "only the original has 'cats' cat"),
    "an unusable text": f"{AGREES}.*fails on 1 of the texts, as on 'One'.*ZeroDivisionError",
    "no usable text": "^Refused. The original fails on all of the texts. In 'attribute_ruler'",
    "wrong lowering": disagrees("ner", "Its scores"),
    "wrong lowering, over an export": disagrees("ner", "Its scores"),
    "unknown setting": "^Refused.*ner: The export doesn't know what its setting 'odd' does.$",
    "no network": "^Refused. The pipeline has no neural component",
    "external data": AGREES,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


@pytest.fixture(scope="module", autouse=True)
def outcomes(root):
    return json.loads(run(PROGRAMS / "export_faults.py", root, hook="1", timeout=900))


@pytest.mark.parametrize("case", OUTCOMES)
def test_what_it_says(case, outcomes):
    assert re.search(OUTCOMES[case], outcomes[case], re.DOTALL), outcomes[case]


def test_it_says_where_there_was_nothing_to_compare(outcomes):
    rows = dict(line.split("  ", 2)[1:] for line in outcomes["no fault"].splitlines()[1:])
    assert {row for row in rows if "nothing to compare" in rows[row]} == {
        *("entities", "spans", "links")
    }
    assert "precision 100.00%  recall 100.00%" in rows["heads"]


def test_a_refusal_leaves_nothing_new_and_keeps_an_earlier_export(root):
    assert {path.name for path in root.iterdir()} == {
        *("original", "onnx", "external", "external-original")
    }
    assert_same_docs(load(root / "onnx").pipe(TEXTS), spacy.load(root / "original").pipe(TEXTS))


@pytest.mark.parametrize("is_mapped", [False, True])
def test_external_data_goes_wherever_the_network_does(is_mapped, root, tmp_path, monkeypatch):
    assert (root / "external/ner/model/network.onnx.data").stat().st_size > 1000
    model = load(root / "external").get_pipe("ner").model
    if is_mapped:
        monkeypatch.setitem(model._func.__globals__, "_MAPPED_BYTES", 1000)
    exported, original = load(root / "external"), spacy.load(root / "external-original")
    exported.to_disk(tmp_path)
    empty = type(exported).from_config(exported.config)
    copies = [spacy.load(tmp_path), empty.from_bytes(exported.to_bytes())]
    copies += [pickle.loads(pickle.dumps(exported)), reopened := load(root / "external")]
    network = reopened.get_pipe("ner").model.attrs["network"]
    network._sessions = {name: network._open(name) for name in network._sessions}  # As in a fork.
    for nlp in exported, *copies:
        assert_same_docs(nlp.pipe(TEXTS), original.pipe(TEXTS))
    assert any(doc.ents for doc in original.pipe(TEXTS))
