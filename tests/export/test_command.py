"""`torchinc export`, and the pipeline that it writes, which these tests load on stock thinc."""

import json
import pickle
import shutil
import stat

import numpy
import pytest
import spacy
from exported_folders import (
    ODD_TEXTS,
    WITHOUT_TORCH,
    agreement,
    annotations,
    assert_same_docs,
    export,
    load,
)
from helpers import ROOT, run, run_code
from random_pipelines import WIDTH, WORDS, documents, initialized, named, with_vectors
from spacy.tokens import DocBin
from spacy.training import Example

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.slow

LISTENER = named("Tok2VecListener.v1", width=WIDTH)
TEXTS = ["The cats paid them. Then Ada met Bob in Oslo!", "the cats well", *ODD_TEXTS] * 2


def original_pipeline():
    """Its encoder sees across documents, and has an attribute by its id."""
    nlp = with_vectors(spacy.blank("en"))
    sizes = {"width": WIDTH, "rows": 20, "nM": 2, "nC": 4}
    embed = named("CharacterEmbed.v2", feature="LEMMA", include_static_vectors=True, **sizes)
    encode = named("MishWindowEncoder.v2", width=WIDTH, depth=2, window_size=1)
    encoder = named("Tok2Vec.v2", embed=embed, encode=encode)
    nlp.add_pipe("tok2vec", "Shared encoder", config={"model": encoder})
    listening = {"model": {"tok2vec": LISTENER}}
    for factory in "tagger", "senter", "ner", "beam_ner", "spancat":
        nlp.add_pipe(factory, config=listening)
    nlp.add_pipe("parser", after="tagger", config={**listening, "min_action_freq": 1})
    bag = named("TextCatBOW.v3", exclusive_classes=True, ngram_size=1, no_output_layer=False)
    nlp.add_pipe("textcat", config={"model": bag | {"length": 256}})
    nlp.add_pipe("entity_ruler", config={"overwrite_ents": True})
    initialized(nlp).disable_pipe("senter")
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "PETS", "pattern": "the cats"}])
    nlp.meta["requirements"] = ["torchinc>=10", "a-plugin>=2"]
    return nlp


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The export was written to the working folder, which was private, and has then been moved."""
    root = tmp_path_factory.mktemp("export")
    original_pipeline().to_disk(root / "whole")
    (root / "whole/LICENSE").write_text("Terms")
    spacy.load(root / "whole", exclude=["beam_ner"]).to_disk(root / "original")
    (target := root / "new $folder").mkdir(0o700)
    before = target.stat().st_ino
    (root / "report.txt").write_text(
        export(root / "whole", ".", "--exclude", "beam_ner", cwd=target)
    )
    assert (target.stat().st_ino, stat.S_IMODE(target.stat().st_mode)) == (before, 0o700)
    target.rename(root / "onnx")
    return root


@pytest.fixture
def original(root):
    return spacy.load(root / "original")


@pytest.fixture
def exported(root):
    return load(root / "onnx")


def test_a_refusal_comes_before_any_work(root, tmp_path):
    refusal = export(root / "whole", tmp_path / "new" / "onnx", status=1)
    assert "beam_ner: It has beam_width = 32" in refusal and "--exclude beam_ner" in refusal
    assert "Tracing" not in refusal and not any(tmp_path.iterdir())


def test_the_report(root):
    rows = dict(
        line.split("  ", 2)[1:] for line in (root / "report.txt").read_text().splitlines()[1:-1]
    )
    for row in "tags", "heads", "sentences", "entities", "spans", "senter: sentences":
        assert "precision 100.00%  recall 100.00%" in rows[row]
    assert sum("off by at most" in text for text in rows.values()) == 7


def test_the_description(root):
    description = json.loads((root / "onnx/pipeline.json").read_text("utf8"))
    entries = {each["name"]: each for each in description["components"]}
    assert description["format"] == 2 and entries["entity_ruler"]["kind"] == "spacy"
    assert entries["tagger"]["labels"] == ["A", "B", "C"] and not entries["senter"]["enabled"]
    assert {each["name"] for each in entries["tagger"]["inputs"]} == {"tensor", "lengths"}
    features = next(e for e in entries["Shared encoder"]["inputs"] if e["source"] == "features")
    assert features["attributes"] == ["LEMMA"]
    files = {root / "onnx" / each["file"] for each in entries.values() if "file" in each}
    assert files == set((root / "onnx").rglob("*.onnx")) and len(files) == 7
    assert not any(str(ROOT).encode() in path.read_bytes() for path in files)
    assert not (root / "onnx/pipeline_transformers.py").exists()


def test_it_runs_without_torch(root, tmp_path):
    found = annotations(root / "onnx", TEXTS, tmp_path, *WITHOUT_TORCH)
    assert not found["has_torch"]
    counts = agreement(found, annotations(root / "original", TEXTS, tmp_path))
    assert all(same == total > 0 for same, total in counts.values())


@pytest.mark.parametrize("batch_size", [2, 9, 1000])
def test_batches_are_cut_as_in_the_original(batch_size, exported, original):
    def annotated(nlp):
        docs = documents(nlp.vocab, 0, [5, 1, 30, 2, 9, 400, 3] * 4, presets=0.2)
        return nlp.pipe(docs, batch_size=batch_size)

    assert_same_docs(annotated(exported), annotated(original))


def test_a_parser_that_learns_tokens(root):
    names = ["Shared encoder", "parser"]
    pipelines = load(root / "onnx", enable=names), spacy.load(root / "original", enable=names)
    for nlp in pipelines:
        nlp.get_pipe("parser").cfg["learn_tokens"] = True
    found, expected = (list(nlp.pipe(documents(nlp.vocab, 0, [20] * 30, 0))) for nlp in pipelines)
    assert_same_docs(found, expected)
    assert sum(map(len, found)) < 20 * 30


def test_categories_on_threads(root, original):
    exported, text = load(root / "onnx", threads=2), " ".join(WORDS * 300)
    model = onnx.load(root / "onnx/textcat/model/network.onnx")
    assert "ScatterND" not in {node.op_type for node in model.graph.node}
    assert exported.config.interpolate()["components"]["textcat"]["model"]["threads"] == 2
    found, expected = (n.get_pipe("textcat")(n.make_doc(text)).cats for n in (exported, original))
    assert found == pytest.approx(expected, abs=1e-4)


def test_providers_are_passed_on(root, monkeypatch):
    import onnxruntime

    given, usual = [], onnxruntime.InferenceSession

    def session(*arguments, providers):
        given.append(providers)
        return usual(*arguments, providers=providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    providers = [("CPUExecutionProvider", {"a": "b"})]
    assert load(root / "onnx", providers=providers)("Ada ran").has_annotation("TAG")
    assert given == [providers] * 7


def test_components_are_described_and_scored_as_the_originals(exported, original):
    for name in original.component_names:
        metas = [vars(nlp.get_pipe_meta(name)) for nlp in (exported, original)]
        for key in "assigns", "requires", "retokenizes", "scores", "default_score_weights":
            assert metas[0][key] == metas[1][key]
        assert isinstance(exported.get_pipe(name), type(original.get_pipe(name)))
    assert exported.pipe_labels == original.pipe_labels
    references = list(original.pipe(TEXTS[:2], batch_size=1))
    found, expected = (
        nlp.evaluate([Example(nlp.make_doc(doc.text), doc) for doc in references]) | {"speed": 0}
        for nlp in (exported, original)
    )
    numpy.testing.assert_equal(found, expected)  # Some are NaN.
    assert {"ents_f", "dep_las", "spans_sc_f"} <= found.keys()


@pytest.mark.parametrize("name", ["tagger", "parser", "ner", "spancat"])
def test_error_handlers_are_called(name, exported):
    component, seen = exported.get_pipe(name), []
    component.set_error_handler(lambda name, *_: seen.append(name))
    stream = [exported.make_doc("Ada ran"), None, exported.make_doc("Bob ran")]
    assert (len(list(component.pipe(stream, batch_size=1))), seen) == (2, [name])


@pytest.mark.parametrize("name", ["tagger", "parser", "ner"])
def test_it_refuses_to_train(name, exported, original):
    example = Example(exported.make_doc(TEXTS[0]), original(TEXTS[0]))
    with pytest.raises(NotImplementedError, match="can't be trained"):
        exported.get_pipe(name).update([example])


def test_copies_need_no_folder(root, original, tmp_path):
    exported = load(shutil.copytree(root / "onnx", tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    exported.to_disk(tmp_path / "saved")
    spacy.load(tmp_path / "saved").to_disk(tmp_path / "saved")
    empty = type(exported).from_config(exported.config)
    with pytest.raises(ValueError, match="no network yet"):
        empty("Ada ran")
    sourced = spacy.blank("en", vocab=exported.vocab)
    for name in exported.pipe_names:
        sourced.add_pipe(name, source=exported)
    sourced.to_disk(tmp_path / "sourced")
    copies = [load(tmp_path / "saved"), spacy.load(tmp_path / "sourced")]
    for nlp in *copies, pickle.loads(pickle.dumps(exported)):
        assert_same_docs(nlp.pipe(TEXTS), original.pipe(TEXTS))
    # spaCy's own round trip through bytes changes this pipeline's entities.
    expected = type(original).from_config(original.config).from_bytes(original.to_bytes())
    assert_same_docs(empty.from_bytes(exported.to_bytes()).pipe(TEXTS), expected.pipe(TEXTS))


def test_spacys_commands(root, original, tmp_path):
    folder, code = root / "onnx", ("--code", root / "onnx/pipeline.py")
    docs = list(original.pipe(TEXTS[:2] * 2))
    for place, doc in enumerate(docs):  # spaCy can't write the scores unless each label occurs.
        doc.cats = {label: float(i == place % 3) for i, label in enumerate(doc.cats)}
    DocBin(docs=docs).to_disk(data := tmp_path / "data.spacy")
    for name, more in ("original", ()), ("onnx", code):
        run("-m", "spacy", "evaluate", root / name, data, "--output", tmp_path / name, *more)
    expected, found = (json.loads((tmp_path / name).read_text()) for name in ("original", "onnx"))
    assert found | {"speed": 0} == expected | {"speed": 0}
    (texts := tmp_path / "text.txt").write_text(TEXTS[0])
    run("-m", "spacy", "apply", folder, texts, tmp_path / "applied.spacy", *code)
    (doc,) = DocBin().from_disk(tmp_path / "applied.spacy").get_docs(original.vocab)
    assert [token.tag_ for token in doc] == [token.tag_ for token in original(TEXTS[0])]
    assert "Mean" in run("-m", "spacy", "benchmark", "speed", folder, data, "--batches", 30, *code)


def test_spacy_packages_it(root, original, tmp_path):
    options = (
        "--code",
        root / "onnx/pipeline.py",
        "--name",
        "x",
        "--version",
        "1",
        "--build",
        "none",
    )
    run("-m", "spacy", "package", root / "onnx", tmp_path, *options)
    meta = shutil.copy(tmp_path / "en_x-1/meta.json", tmp_path / "en_x-1/en_x")  # As setup.py does.
    required = spacy.util.load_meta(meta)["requirements"]
    assert [each.partition(">")[0] for each in required] == ["onnxruntime", "a-plugin", "spacy"]
    assert (tmp_path / "en_x-1/LICENSE").read_text() == "Terms"
    code = f"""
        import sys
        sys.modules.update(torch=None, torchinc=None)
        import en_x
        print(en_x.load()({TEXTS[0]!r}).ents)
    """
    assert run_code(code, cwd=tmp_path / "en_x-1") == str(original(TEXTS[0]).ents)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("annotates", [False, True])
def test_a_forked_worker_can_exit(threads, annotates, root):
    code = f"""
        import gc, os, signal, sys
        sys.modules.update(torch=None)
        import pipeline
        nlp = pipeline.load(threads={threads})
        before = str(nlp("Ada met Bob").ents)
        if not os.fork():
            signal.alarm(30)
            if {annotates}:
                assert str(nlp("Ada met Bob").ents) == before
                del nlp
                gc.collect()
            sys.exit()
        print(os.wait()[1])
    """
    assert run_code(code, cwd=root / "onnx") == "0"


@pytest.mark.parametrize("chosen", [None, "0"])
@pytest.mark.parametrize(
    "start", ["import pipeline", "from torchinc._cli import main; main()", "example"]
)
def test_telemetry_is_off_unless_the_user_chose(start, chosen, root, tmp_path):
    """The process ends just before onnxruntime would be imported."""
    if start == "example":
        start = f"import runpy; runpy.run_path({str(ROOT / 'examples/export_model.py')!r})"
    code = f"""
        import os, sys
        os.environ.pop("ORT_DISABLE_TELEMETRY")
        os.environ.update({{"ORT_DISABLE_TELEMETRY": {chosen!r}}} if {chosen!r} else {{}})
        def before_import(event, details):
            if event == "import" and details[0].startswith("onnxruntime"):
                print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
                os._exit(0)
        sys.addaudithook(before_import)
        sys.argv[1:] = "export", "../original", {str(tmp_path)!r}
        {start}
    """
    assert run_code(code, cwd=root / "onnx") == (chosen or "1")


def test_the_example(tmp_path):
    output = run(ROOT / "examples/export_model.py", tmp_path)
    assert float(output.split()[-1]) < 1e-5 and (tmp_path / "classifier.onnx").exists()
