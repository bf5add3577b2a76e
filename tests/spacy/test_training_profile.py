"""`torchinc train --profile`."""

import pytest
from tiny_project import write_project
from training_jobs import saved_models, warm_process

pytestmark = pytest.mark.slow

TRAIN = "config.cfg", "--code", "code.py", "--output"


@pytest.fixture(scope="module")
def jobs():
    with warm_process() as jobs:
        yield jobs


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path)
    return tmp_path


def test_it_charts_some_steps_and_trains_the_same(jobs, project):
    options = "--vars.steps", 18, "--training.eval_frequency", 9
    jobs.train(project, *TRAIN, "plain", *options)
    log = jobs.train(project, *TRAIN, "out", *options, "--profile", "out/profile.html")
    assert saved_models(project / "out") == saved_models(project / "plain")
    assert "steps 5 to 14" in log
    page = (project / "out/profile.html").read_text("utf8")
    assert "Costs most: " in page and "tagger optimizer" in page and "backprop: 10 calls" in page
    assert 'title="tagger\n' in page and "forward: 11 calls" not in page  # No evaluation.


def test_a_run_that_is_too_short_says_so(jobs, project):
    log = jobs.train(project, *TRAIN, "out", "--vars.steps", 1, "--profile", "profile.html")
    assert "No profile was written" in log and not (project / "profile.html").exists()
    assert (project / "out/model-last").is_dir()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (".", "it is a folder"),
        ("no/page", "there is no folder no"),
        ("train.spacy", "not a web"),
    ],
)
def test_a_bad_path_is_refused_before_training(jobs, project, path, cause):
    assert cause in jobs.train(project, *TRAIN, "out", "--profile", path, status=2)
    assert not (project / "out").exists()


def test_a_resumed_run_warms_up_again(jobs, project):
    options = "--training.eval_frequency", 2, "--resume", "--training.max_steps"
    jobs.train(project, *TRAIN, "out", "--vars.steps", 12, *options, 2)
    log = jobs.train(
        project, *TRAIN, "out", "--vars.steps", 12, *options, 12, "--profile", "p.html"
    )
    assert "steps 8 to 12" in log and "backprop: 5 calls" in (project / "p.html").read_text("utf8")


def test_the_first_rank_is_charted(jobs, project):
    options = "--vars.steps", 8, "--profile", "profile.html"
    (status, log), other = jobs.train_on_ranks(2, project, *TRAIN, "out", *options)
    assert (status, other) == (0, (0, "")) and "steps 5 to 8" in log
    assert "backprop: 4 calls" in (project / "profile.html").read_text("utf8")
