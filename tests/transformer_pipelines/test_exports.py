"""Small random transformer pipelines as ONNX, beside their originals on stock thinc."""

import json
import pickle

import numpy
import pytest
import spacy
from exported_folders import ODD_TEXTS, assert_same_docs, assert_same_outcome, export_many, load
from helpers import run, run_code
from tiny_transformers import WIDTH, texts
from transformer_exports import PIPELINES

LONG_TOKEN, LONG_TEXT = "abc" * 150, " ".join(["the cats sat on two mats ."] * 2900)
HARD_TEXTS = [
    *ODD_TEXTS,
    "\n\n",
    "😀😀 a 👩‍👩‍👧",
    "[PAD] <pad> [SEP]",
    f"One {LONG_TOKEN} two.",
    "b " * 300,
]
WEIGHING = {"curated-bert": ["tagger"]}  # Such a listener takes each document by itself.
BLOCKED = ["torch", "torchinc", "transformers", "spacy_transformers", "spacy_curated_transformers"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("transformers")
    for name, build in PIPELINES.items():
        build(root / f"{name}-model").to_disk(root / name)
    assert export_many(*(root / name for name in PIPELINES)) == {}
    return root


def both(root, name, **options):
    return load(root / f"{name}-onnx", **options), spacy.load(root / name, **options)


def in_company(texts, name):
    """thinc loses the width of an array with no pieces, and fails on whitespace by itself."""
    return lambda nlp: nlp.pipe([*texts, "a"], disable=WEIGHING.get(name, []))


def tagger_scores(nlp, text):
    doc = nlp(text, disable=["tagger"])
    return nlp.get_pipe("tagger").model.predict([doc])[0]


@pytest.mark.parametrize("name", PIPELINES)
def test_it_gives_the_originals_results_or_its_error(name, root):
    pipelines = both(root, name)
    short = [text for text in texts() if text.strip() and len(text) < 140]
    assert assert_same_outcome(*pipelines, lambda nlp: nlp.pipe(short))
    answered = []
    for text in *HARD_TEXTS, *texts()[:8], LONG_TEXT:
        annotate = in_company([text], name) if text.isspace() else lambda nlp, t=text: [nlp(t)]
        answered.append(assert_same_outcome(*pipelines, annotate))
    assert all(answered) == (not name.endswith(("past-its-limit", "curated-own")))
    if name != "bert-own":  # Its original fails on an empty span.
        assert_same_outcome(*pipelines, in_company([*short, *ODD_TEXTS], name))
    if pipelines[0].has_pipe("tagger"):
        found, expected = (tagger_scores(nlp, " ".join(short[:3])) for nlp in pipelines)
        numpy.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["curated-roberta", "curated-bert", "distilbert"])
def test_whitespace_alone(name, root):
    exported, original = both(root, name)
    expected = next(in_company([" \n"], name)(original))
    assert_same_docs([exported(" \n", disable=WEIGHING.get(name, []))], [expected])
    assert len(exported(" \n")) == 1


@pytest.mark.parametrize("name", ["curated-roberta", "distilbert"])
def test_listeners_without_their_transformer(name, root):
    pipelines = both(root, name, disable=["transformer"])
    assert assert_same_outcome(*pipelines, lambda nlp: nlp.pipe(texts()[3:]))


def test_what_trf_data_holds(root):
    exported, original = both(root, "curated-bert")
    found, expected = (nlp(texts()[5] + "  x")._.trf_data for nlp in (exported, original))
    last = expected.last_hidden_layer_state
    assert found["lengths"].tolist() == last.lengths.tolist()
    numpy.testing.assert_allclose(found["vectors"], last.data, atol=1e-4)
    layers = numpy.stack([each.data for each in expected.all_outputs], 1)
    numpy.testing.assert_allclose(found["layers"], layers, atol=1e-4)
    assert both(root, "distilbert")[0]("a b")._.trf_data.keys() == {"vectors", "lengths"}


def test_no_span_is_padded_and_no_call_grows_with_the_batch(root, monkeypatch):
    nlp, shapes = load(root / "curated-roberta-onnx"), []
    network = type(nlp.get_pipe("tagger").model.attrs["network"])
    usual = network.run

    def run_and_note(self, name, outputs, batches):
        for inputs in batches:
            shapes.extend((key, array.shape) for key, array in inputs.items())
            assert "ids" not in inputs or 1 not in inputs["ids"]
        return usual(self, name, outputs, batches)

    monkeypatch.setattr(network, "run", run_and_note)
    docs = list(nlp.pipe(texts() * 60, batch_size=10_000))
    assert sum(map(len, docs)) > 10_000
    assert max(numpy.prod(shape) for key, shape in shapes if key == "ids") <= 512
    assert max(shape[0] for key, shape in shapes if key == "piece_counts") <= 1024


@pytest.mark.parametrize("name", ["curated-roberta", "curated-own", "distilbert"])
def test_groups_of_spans_on_several_threads(name, root):
    pipelines = load(root / f"{name}-onnx", threads=3), spacy.load(root / name)
    short = [text for text in texts() if text.strip() and len(text) < 140]
    assert assert_same_outcome(*pipelines, lambda nlp: nlp.pipe(short * 40))


def test_the_description_is_enough_for_another_runtime(root):
    """The tagger's scores, from the tokenizer's library, onnxruntime and pipeline.json alone."""
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    folder, words = root / "roberta-past-its-limit-onnx", ["a", "short", "one"]
    entries = json.loads((folder / "pipeline.json").read_text("utf8"))["components"]
    _, transformer, tagger = (each.get("transformer", each) for each in entries)

    def call(entry, **inputs):
        assert inputs.keys() == {each["name"] for each in entry["inputs"]}
        arrays = {name: numpy.asarray(value) for name, value in inputs.items()}
        return InferenceSession(folder / entry["file"]).run(None, arrays)[0]

    encoding = Tokenizer.from_file(str(folder / transformer["tokenizer"]["file"])).encode(
        "a short one"
    )
    overlap = [
        [
            i
            for i, (start, end) in enumerate(encoding.offsets)
            if start < end and first <= start < last
        ]
        for first, last in ((0, 1), (2, 7), (8, 11))
    ]
    (vectors,) = call(transformer["encoder"], ids=[encoding.ids])
    pieces = call(transformer["join"], span_vectors=vectors, rows=numpy.concatenate(overlap))
    assert pieces.shape[1:] == (1, WIDTH)
    counts = list(map(len, overlap))
    scores = call(tagger, pieces=pieces[:, -1], piece_counts=counts, lengths=[len(words)])
    expected = tagger_scores(spacy.load(root / "roberta-past-its-limit"), " ".join(words))
    numpy.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    "name, library", [("curated-own", "curated-tokenizers"), ("distilbert", "tokenizers")]
)
def test_a_package_runs_without_torch_or_the_plugins(name, library, root, tmp_path):
    folder = root / f"{name}-onnx"
    options = "--code", folder / "pipeline.py", "--name", "x", "--version", "1", "--build", "none"
    run("-m", "spacy", "package", folder, tmp_path, *options)
    meta = (tmp_path / "en_x-1/meta.json").read_text("utf8")
    (tmp_path / "en_x-1/en_x/meta.json").write_text(meta, "utf8")  # As its setup.py does.
    required = [spacy.util.split_requirement(each)[0] for each in json.loads(meta)["requirements"]]
    assert required == ["onnxruntime", library, "spacy"]
    code = f"""
        import json, pickle, sys
        from importlib import metadata
        sys.modules.update(dict.fromkeys({BLOCKED}))
        metadata.entry_points = lambda **_: metadata.EntryPoints()  # The plugins have some.
        import en_x
        nlp = pickle.loads(pickle.dumps(en_x.load()))
        docs = nlp.pipe(["a short one", "Ada ran"], n_process=2, batch_size=1)
        print(json.dumps([doc.to_array(["TAG", "ENT_TYPE"]).tolist() for doc in docs]))
    """
    docs = spacy.load(root / name).pipe(["a short one", "Ada ran"])
    expected = [doc.to_array(["TAG", "ENT_TYPE"]).tolist() for doc in docs]
    assert json.loads(run_code(code, cwd=tmp_path / "en_x-1")) == expected


@pytest.mark.parametrize("name", ["curated-own", "distilbert"])
def test_it_is_saved_whole(name, root, tmp_path):
    exported, original = both(root, name)
    exported.to_disk(tmp_path)
    empty = type(exported).from_config(exported.config)
    copies = spacy.load(tmp_path), empty.from_bytes(exported.to_bytes())
    for nlp in *copies, pickle.loads(pickle.dumps(exported)):
        assert assert_same_outcome(nlp, original, lambda nlp: nlp.pipe(texts()[3:]))
