"""`torchinc train` on a small tagger and parser, with model-labelled data."""

import random
import shutil

import pytest
from helpers import SUPPORT, run_code
from ranks import finish, ranks
from small_projects import MAKE_CNN_PROJECT
from training_jobs import contents, saved_models, warm_process

from torchinc._spacy.training.batches import balanced

pytestmark = pytest.mark.slow

CALLBACK = """
import os, signal, spacy

@spacy.registry.callbacks("crash")
def make():
    def crash(nlp, info):
        if os.environ.get("CRASH") == f"{os.environ.get('RANK', 0)} {info['step']}":
            os.kill(os.getpid(), signal.SIGKILL)
    return crash
"""

TRAIN = "config.cfg", "--code", "callback.py"


@pytest.fixture(scope="module")
def jobs():
    with warm_process() as jobs:
        yield jobs


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_pipeline, jobs):
    folder = tmp_path_factory.mktemp("project")
    jobs.run_code(folder, MAKE_CNN_PROJECT.format(pipeline=small_pipeline))
    (folder / "callback.py").write_text(CALLBACK)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def unbroken(project, jobs):
    """The logs of a run in one process and of one under torchrun, in the folders 1 and 2."""
    torchrun = SUPPORT / "ranks.py", "--nproc-per-node=2", "-m", "torchinc", "train"
    with ranks(1, *torchrun, *TRAIN, "-o", "2") as (both,):
        return {1: jobs.train(project, *TRAIN, "-o", "1"), 2: finish(both)}


def table(log):
    rows = map(str.split, log.splitlines())
    return [row for row in rows if len(row) > 2 and row[0].isdigit()]


@pytest.mark.parametrize("count", [1, 2])
def test_a_killed_run_resumes_bit_for_bit(project, unbroken, jobs, count):
    output = project / f"killed-{count}"
    arguments = project, *TRAIN, "-o", output, "--resume"
    ends = jobs.train_on_ranks(count, *arguments, CRASH=f"{count - 1} 19")
    assert all(status for status, _ in ends)
    assert count == 1 or "error: Rank 0 lost contact" in ends[0][1]
    (status, log), *others = jobs.train_on_ranks(count, *arguments)
    assert status == 0 and "Resuming from step 17" in log and others == [(0, "")] * (count - 1)
    assert table(log) == table(unbroken[count])[3:]
    assert saved_models(output) == saved_models(project / str(count))


def test_two_ranks_log_once_learn_faster_and_load_on_stock_thinc(project, unbroken):
    one, two = table(unbroken[1]), table(unbroken[2])
    assert [row[1] for row in two] == [row[1] for row in one] == ["0", "8", "16", "24"]
    assert float(two[-1][-1]) >= float(one[-1][-1])
    code = """
        import spacy, thinc
        from spacy.training import Corpus
        nlp = spacy.load("2/model-best")
        scores = nlp.evaluate(list(Corpus("dev.spacy")(nlp)))
        print(thinc.__name__, abs(scores["tag_acc"] - nlp.meta["performance"]["tag_acc"]) < 0.005)
    """
    assert run_code(code) == "thinc True"


def test_all_ranks_refuse_other_data(project, unbroken, jobs):
    output = shutil.copytree(project / "2", project / "other-data")
    options = "-o", output, "--resume", "--paths.dev", "train.spacy"
    for status, log in jobs.train_on_ranks(2, project, *TRAIN, *options):
        assert status == 1 and "evaluation data differs" in log


def test_a_refused_resume_changes_nothing(project, unbroken, jobs):
    def refusal(*options):
        before = contents(output)
        message = jobs.train(project, *TRAIN, "-o", output, "--resume", *options, status=1)
        assert contents(output) == before
        return message

    output = shutil.copytree(project / "2", project / "refused")
    assert "had ranks = 2, and now has 1" in refusal()
    assert "hidden_width was 16, and is now 8" in refusal(
        "--components.parser.model.hidden_width", 8
    )
    checkpoint = output / "checkpoint.bin"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert "cut short" in refusal()
    checkpoint.unlink()
    assert "has trained models, but no checkpoint.bin" in refusal()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_balancing_keeps_each_batch_and_evens_out_the_steps(count):
    items = [(at // 50, ["x" * size]) for at, size in enumerate(random.sample(range(500), 101))]
    epochs, batches = zip(*balanced(items, count))
    assert list(epochs) == [epoch for epoch, _ in items]
    assert sorted(batches) == sorted(batch for _, batch in items)
    sizes = [len(batch[0]) for batch in batches]
    longest = sum(max(sizes[at : at + count]) for at in range(0, len(sizes), count))
    assert longest * count < 1.15 * sum(sizes)
    assert count > 1 or list(zip(epochs, batches)) == items
