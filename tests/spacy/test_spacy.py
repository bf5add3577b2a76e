"""Unmodified spaCy, on torchinc and on stock thinc."""

import functools
import pickle
import tempfile
from pathlib import Path

import pytest
import srsly
from backends import DEVICES
from helpers import PROGRAMS, run
from numpy.testing import assert_allclose

small_pipeline_only = pytest.mark.parametrize("pipeline", ["en_core_web_sm"], indirect=True)


@functools.cache
def job(library, *arguments, hook="1", device=""):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        script = PROGRAMS / "spacy_jobs.py"
        run(script, result, *arguments, hook=hook if library == "torchinc" else None, device=device)
        used, output = pickle.loads(result.read_bytes())
    assert used[0] == library and (f"[{device}]" if device else "numpy") in used[1]
    return output


def assert_same_annotations(ours, theirs):
    tokens = differing = worst = 0
    for (our_tokens, our_tensor), (their_tokens, their_tensor) in zip(ours, theirs, strict=True):
        assert (our_tensor.shape, our_tensor.dtype) == (their_tensor.shape, their_tensor.dtype)
        worst = max(worst, abs(our_tensor - their_tensor).max(initial=0))
        differing += sum(a != b for a, b in zip(our_tokens, their_tokens, strict=True))
        tokens += len(our_tokens)
    print(f"{differing} of {tokens} tokens differ; tensors differ by at most {worst:.1e}")
    assert tokens and differing <= 0.0005 * tokens
    assert worst <= 1e-4


@pytest.mark.parametrize("texts", ["corpus", "odd", "long"])
def test_pretrained_annotations(pipeline, texts):
    assert_same_annotations(
        *(job(lib, "annotate", pipeline)[texts] for lib in ("torchinc", "thinc"))
    )


def test_pretrained_bytes(pipeline):
    ours, theirs = (job(lib, "annotate", pipeline)["bytes"] for lib in ("torchinc", "thinc"))
    assert {"tok2vec", "tagger", "parser", "senter", "ner"} <= set(theirs)
    assert [name for name in theirs if ours[name] != theirs[name]] == []


@small_pipeline_only
def test_a_sentence_takes_few_python_calls(pipeline):
    sentences, most = map(int, run(PROGRAMS / "counting_calls.py", pipeline, hook="1").split())
    assert sentences > 20 and 100 < most <= 400


@small_pipeline_only
@pytest.mark.parametrize("writer", ["thinc", "torchinc"])
def test_pickled_pipeline(pipeline, writer, tmp_path):
    written = job(writer, "annotate", pipeline)
    (tmp_path / "nlp").write_bytes(written["pickle"])
    assert_same_annotations(job("torchinc", "unpickle", tmp_path / "nlp"), written["corpus"])


@pytest.mark.slow
@small_pipeline_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes(pipeline, method):
    libraries, here, there = job("torchinc", "in_workers", pipeline, method, hook="call")
    assert libraries == {"torchinc"}
    assert_same_annotations(there, here)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folders = {library: tmp_path_factory.mktemp(library) for library in ("torchinc", "thinc")}
    components = "tagger", "parser", "ner", "textcat"
    return {
        lib: (folder, job(lib, "train", folder, *components)) for lib, folder in folders.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("component", ["tagger", "parser", "ner", "textcat"])
def test_training_starts_from_thincs_weights(trained, component):
    ours, theirs = (
        srsly.msgpack_loads(trained[library][1]["initial"][component])
        for library in ("torchinc", "thinc")
    )
    assert (ours["nodes"], ours["attrs"]) == (theirs["nodes"], theirs["attrs"])
    for node, our_params, their_params in zip(theirs["nodes"], ours["params"], theirs["params"]):
        # spaCy rescales this layer's draws by statistics of a forward pass, which carry the
        # rounding of a matrix product. Every other weight has to match to the bit.
        rtol = 1e-6 if node["name"] == "precomputable_affine" else 0
        for name, expected in their_params.items():
            assert_allclose(our_params[name], expected, rtol=rtol, atol=0)


@pytest.mark.slow
def test_training_follows_thincs_losses(trained):
    ours, theirs = (trained[library][1] for library in ("torchinc", "thinc"))
    curves = [[float(losses["tagger"]) for losses in result["losses"]] for result in (ours, theirs)]
    print("Largest relative difference:", max(abs(a / b - 1) for a, b in zip(*curves)))
    assert len(curves[0]) == 20 and curves[0][-1] < curves[0][0] / 2
    assert_allclose(*curves, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("writer,reader", [("torchinc", "thinc"), ("thinc", "torchinc")])
def test_trained_pipeline_loads_on_the_other_library(trained, writer, reader):
    folder, written = trained[writer]
    read = job(reader, "use", folder)
    assert_same_annotations(read["docs"], written["docs"])
    assert_allclose(read["cats"], written["cats"], atol=1e-4)
    assert read["bytes"] == written["bytes"]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_pretrained_on_a_device(pipeline, device):
    ours = job("torchinc", "annotate_corpus", pipeline, device=device)
    theirs = job("thinc", "annotate", pipeline)
    for texts in "corpus", "odd":
        assert_same_annotations(ours[texts], theirs[texts])
    assert [name for name, data in theirs["bytes"].items() if ours["bytes"][name] != data] == []


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_docs_on_a_device(pipeline, device):
    docs, scores = job("torchinc", "annotate_corpus", pipeline, device=device)["handled"]
    expected_docs, expected_scores = job("thinc", "annotate", pipeline)["handled"]
    assert_same_annotations(docs, expected_docs)
    assert_allclose(scores, expected_scores, atol=1e-5)


@pytest.mark.slow
@small_pipeline_only
def test_reads_do_not_grow_with_the_batch(pipeline):
    small, large = job("torchinc", "count_reads", pipeline, device="sim")
    print("Reads in both passes, and in the optimizer step:", small, large)
    assert small == large and small[0] <= 10 and small[1] <= 1


@pytest.mark.slow
def test_components_train_on_a_device_and_load_anywhere(tmp_path):
    written = job("torchinc", "train_all", tmp_path, device="sim")
    first, last = written["losses"][0], written["losses"][-1]
    assert len(first) == 6 and [name for name in first if not last[name] < first[name]] == []
    for library in "torchinc", "thinc":
        read = job(library, "use", tmp_path)
        assert_same_annotations(read["docs"], written["docs"])
        assert read["bytes"] == written["bytes"]
