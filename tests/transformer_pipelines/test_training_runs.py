"""`torchinc train` on small random transformers, with dropout on and spans grouped."""

import shutil

import pytest
import srsly
from training_jobs import contents, saved_models

MAKE_PROJECT = """
import tiny_transformers as tiny
from spacy.tokens import DocBin

if {plugin!r} == "curated":
    nlp = tiny.curated_pipeline("Roberta")
else:
    tiny.hugging_face_module("Bert").save_pretrained("bert")
    tiny.letter_tokenizer().save_pretrained("bert")
    nlp = tiny.hugging_face_pipeline("bert")
DocBin(docs=[each.reference for each in tiny.examples(nlp, tiny.texts(40))]).to_disk("docs.spacy")
config = nlp.config
config["paths"].update(train="docs.spacy", dev="docs.spacy")
config["training"].update(max_steps=6, eval_frequency=3, accumulate_gradient=2)
config["training"]["batcher"]["size"] = 250
config["training"]["before_update"] = {{"@callbacks": "note"}}
config.to_disk("config.cfg")
"""
CALLBACK = """
import hashlib, os, spacy, tiny_transformers as tiny
from torchinc.profiling import profile

@spacy.registry.callbacks("note")
def make():
    def note(nlp, info):
        with profile(nlp) as report:
            pass
        assert "grouped by length" in str(report)
        weights = tiny.wrapper_of(nlp).shims[0]._model.parameters()
        digest = hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in weights))
        with open(f"weights-{os.environ.get('RANK')}", "a") as file:
            print(digest.hexdigest(), file=file)
    return note
"""
TRAIN = "config.cfg", "--code", "callback.py"


@pytest.fixture(scope="module", params=["curated", "hf"])
def project(request, jobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    jobs.run_code(folder, MAKE_PROJECT.format(plugin=request.param))
    (folder / "callback.py").write_text(CALLBACK)
    return folder


def learned(project):
    """Of a transformer, only its weights: spacy-transformers rewrites its settings as it loads."""
    files = saved_models(project / "out")
    for name in "model-best/transformer/model", "model-last/transformer/model":
        shims = [shim for node in srsly.msgpack_loads(files[name])["shims"] for shim in node]
        (files[name],) = (srsly.msgpack_loads(shim)["state"] for shim in shims)
    return files


def test_a_resumed_run_goes_on_exactly(jobs, project):
    jobs.train(project, *TRAIN, "--output", "out")
    unbroken = learned(project)
    shutil.rmtree(project / "out")
    jobs.train(project, *TRAIN, "--output", "out", "--training.max_steps", 3)
    assert "Resuming from step 4" in jobs.train(project, *TRAIN, "--output", "out", "--resume")
    assert learned(project) == unbroken
    assert not any(b"torchinc" in data for data in contents(project / "out/model-last").values())


def test_two_ranks_stay_in_step(jobs, project):
    for status, log in jobs.train_on_ranks(2, project, *TRAIN):
        assert status == 0, log
    first, second = ((project / f"weights-{rank}").read_text().split() for rank in range(2))
    assert first == second
    assert len(set(first)) >= 5
