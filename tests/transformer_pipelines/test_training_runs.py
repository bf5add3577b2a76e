"""`torchinc train` on small random transformers, with dropout on and spans grouped."""

import shutil

import pytest
from small_projects import MAKE_TRANSFORMER_PROJECT, learned
from training_jobs import contents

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
    jobs.run_code(folder, MAKE_TRANSFORMER_PROJECT.format(plugin=request.param))
    (folder / "callback.py").write_text(CALLBACK)
    return folder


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
