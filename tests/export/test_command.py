"""`torchinc export`, on small pipelines with random weights."""

import json
import shutil

import pytest
import spacy
from exported_folders import ODD_TEXTS, agreement, annotations, export
from helpers import ROOT, rand, run
from spacy.tokens import Doc
from spacy.training import Example

pytest.importorskip("onnxscript")
from torchinc._spacy.export import folder as folders
from torchinc.export import ExportError

WITHOUT_TORCH = (
    "-c",
    (
        "import runpy, sys; sys.modules.update(torch=None, torchinc=None); del sys.argv[0]; "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    ),
)
LISTENER = {"@architectures": "spacy.Tok2VecListener.v1", "width": 8, "upstream": "*"}
ENCODE = {
    "@architectures": "spacy.MaxoutWindowEncoder.v2",
    **{"width": 8, "depth": 1, "window_size": 1, "maxout_pieces": 2},
}
HASHED = {"@architectures": "spacy.MultiHashEmbed.v2", "attrs": ["NORM", "SHAPE"], "rows": [50, 20]}
CHARACTERS = {"@architectures": "spacy.CharacterEmbed.v2", "rows": 20, "nM": 2, "nC": 4}
TEXTS = ["The cats sat on two mats. Then Ada left Oslo!", "dogs ran", *ODD_TEXTS] * 2


def encoder(embed, vectors):
    embed = {**embed, "width": 8, "include_static_vectors": vectors}
    return {"@architectures": "spacy.Tok2Vec.v2", "embed": embed, "encode": ENCODE}


def saved(path, components):
    """A pipeline of (name, factory, encoder), whose labels come from a made-up example."""
    nlp = spacy.blank("en")
    for word in ["the", "cats", "sat", "dogs"]:
        nlp.vocab.set_vector(word, rand(5))
    for name, factory, layer in components:
        model = layer if factory == "tok2vec" else {"tok2vec": layer}
        nlp.add_pipe(factory, name, config={"model": model} if layer else {})
    gold = Doc(
        nlp.vocab,
        ["Ada", "Lovelace", "feeds", "cats"],
        tags=["A", "A", "B", "C"],
        pos=["PROPN", "PROPN", "VERB", "NOUN"],
        morphs=["", "", "Tense=Pres", "Number=Plur"],
        lemmas=["Ada", "Lovelace", "feed", "cat"],
        heads=[1, 2, 2, 2],
        deps=["name", "subject", "ROOT", "object"],
        ents=["B-PERSON", "I-PERSON", "O", "B-ORG"],
    )
    gold.cats = {"pets": 1.0, 'odd "${label}"': 0.0}
    nlp.initialize(lambda: [Example(nlp.make_doc(gold.text), gold)] * 30)
    for _, component in nlp.components:
        for node in component.model.walk() if hasattr(component, "model") else ():
            for name in filter(node.has_param, node.param_names):
                node.set_param(name, rand(*node.get_param(name).shape) / 2)
    nlp.to_disk(path)
    return path


@pytest.mark.slow
def test_every_kind_of_component(tmp_path):
    listening = ["tagger", "senter", "trainable_lemmatizer", "parser", "ner", "textcat"]
    original = saved(
        tmp_path / "original",
        [
            ("Shared encoder", "tok2vec", encoder(HASHED, vectors=True)),
            ("morphologizer", "morphologizer", encoder(CHARACTERS, vectors=False)),
            ("rules", "attribute_ruler", None),
            *((name, name, LISTENER) for name in listening),
            ("topics", "textcat_multilabel", LISTENER),
            ("spancat", "span_finder", LISTENER),
        ],
    )
    target = tmp_path / "new $folder" / "onnx"
    refusal = export(original, target, status=1)
    assert "--exclude spancat" in refusal and "Exporting" not in refusal
    assert not target.parent.exists()
    report = export(original, target, "--exclude", "spancat")
    assert report.count("100.00%") == report.count("%") == 10
    assert [path.name for path in target.parent.iterdir()] == ["onnx"]

    description = json.loads((target / "pipeline.json").read_text("utf8"))
    entries = {each["name"]: each for each in description["components"]}
    assert description["format"] == 1 and entries["rules"]["kind"] == "spacy"
    assert entries["tagger"]["labels"] == ["A", "B", "C"]
    assert {each["name"] for each in entries["tagger"]["inputs"]} == {"tensor", "lengths"}
    assert not any(str(ROOT).encode() in path.read_bytes() for path in target.glob("*.onnx"))

    spacy.load(original, exclude=["spancat"]).to_disk(tmp_path / "trimmed")
    moved = shutil.move(target, tmp_path / "moved")
    found = annotations(moved, TEXTS, tmp_path, *WITHOUT_TORCH)
    assert not found["has_torch"]
    counts = agreement(found, annotations(tmp_path / "trimmed", TEXTS, tmp_path))
    assert all(same == total > 0 for same, total in counts.values())


def test_only_an_untouched_export_may_be_replaced(tmp_path):
    folders.check_target(tmp_path / "new")
    folders.check_target(tmp_path)
    (script := tmp_path / "pipeline.py").write_text("ours")
    with pytest.raises(ExportError, match=r"has pipeline\.py, which is not from an earlier"):
        folders.check_target(tmp_path)
    folders._write_description(spacy.blank("en"), {}, tmp_path)
    folders.check_target(tmp_path)
    for path in script, tmp_path / "notes.txt":
        path.write_text("theirs")
        with pytest.raises(ExportError, match=path.name):
            folders.check_target(tmp_path)
    with pytest.raises(ExportError, match="is a file"):
        folders.check_target(script)


def test_a_disagreement_is_an_error():
    original, other = spacy.blank("en"), spacy.blank("en")
    for nlp, label in (original, "A"), (other, "B"):
        nlp.add_pipe("entity_ruler").add_patterns([{"label": label, "pattern": "cats"}])
    assert folders._compare(original, original, TEXTS, [])["entity labels"][0] > 0
    with pytest.raises(ExportError, match=r"on only \d+ of \d+ entity labels"):
        folders._compare(original, other, TEXTS, [])


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(AttributeError):
        folders.export(None, [], tmp_path / "onnx", TEXTS, print)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_example(tmp_path):
    output = run(ROOT / "examples/export_model.py", tmp_path)
    assert float(output.split()[-1]) < 1e-5 and (tmp_path / "classifier.onnx").exists()
