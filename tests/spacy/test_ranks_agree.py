"""Ranks with files of their own train only if those are alike. tests/hosts/ has namespaces."""

import shutil

import pytest
from tiny_project import SPY, make_docs, write_docs, write_project
from training_jobs import contents, saved_models, warm_process

pytestmark = pytest.mark.slow

TRAIN = "config.cfg", "--code", "code.py"
OUTPUT = "--output", "out"
DOCS = make_docs(26, seed=0)


@pytest.fixture(scope="module")
def jobs():
    with warm_process() as jobs:
        yield jobs


@pytest.fixture(scope="module")
def trained(jobs, tmp_path_factory):
    write_project(folder := tmp_path_factory.mktemp("trained"))
    assert [status for status, _ in jobs.train_on_ranks(2, folder, *TRAIN, *OUTPUT)] == [0, 0]
    return folder


@pytest.fixture
def folders(trained, tmp_path):
    """The first has the output of an earlier run."""
    (second := tmp_path / "second").mkdir()
    write_project(second)
    return shutil.copytree(trained, tmp_path / "first"), second


def refusal(jobs, folders, for_first=(), for_second=(), start="--overwrite"):
    first, second = folders
    before = contents(first / "out")
    commands = (first, *TRAIN, *OUTPUT, start, *for_first), (second, *TRAIN, start, *for_second)
    ends = jobs.train_each(*commands)
    assert contents(first / "out") == before
    for status, log in ends:
        assert status == 1 and "train: error: " in log and "Traceback" not in log, log
    messages = [log.partition("torchinc train: error: ")[2] for _, log in ends]
    assert messages[0].startswith(messages[1])
    return messages[1]


@pytest.mark.parametrize(
    "key,value,named",
    [
        ("vars.rate", 0.1, "training.optimizer.learn_rate is 0.01"),
        ("vars.steps", 9, "training.max_steps is 8"),
        ("system.seed", 1, "training.seed is 0"),
        ("training.eval_frequency", 3, "training.eval_frequency is 2"),
        ("components.tok2vec.model.depth", 2, "components.tok2vec.model.depth is 1"),
    ],
)
def test_another_config(jobs, folders, key, value, named):
    message = refusal(jobs, folders, for_second=[f"--{key}", value])
    assert f"{named} for rank 0 on " in message and f", and {value} for rank 1 on " in message


@pytest.mark.parametrize("start", ["--overwrite", "--resume"])
@pytest.mark.parametrize(
    "name,docs,kind,how",
    [
        ("train", DOCS[:-1], "training", "read 25 examples, and rank 0"),
        ("train", DOCS[::-1], "training", "or the same in another order"),
        ("train", [*DOCS[:-1], *make_docs(1, seed=5)], "training", "read other examples"),
        ("dev", DOCS[:4], "evaluation", "read other examples"),
    ],
)
def test_other_data(jobs, folders, name, docs, kind, how, start):
    write_docs(folders[1] / f"{name}.spacy", docs)
    message = refusal(jobs, folders, start=start)
    assert f"{kind} data differs: rank 1 on " in message and how in message


def test_other_code(jobs, folders):
    code = folders[1] / "code.py"
    code.write_text(code.read_text().replace("return 1.0", "return 2.0"))
    assert "the optimizer's grad_clip is 1.0 for rank 0" in refusal(jobs, folders)


def test_a_batcher_that_differs_in_its_code(jobs, folders):
    code = folders[1] / "code.py"
    code.write_text(code.read_text().replace("(examples, size)", "(examples, size + 1)"))
    assert "training.batcher makes different batches" in refusal(jobs, folders)


def test_files_are_compared_by_their_contents(jobs, folders):
    options = []
    for folder, word in zip(folders, ["one", "two"]):
        (folder / "words.jsonl").write_text(f'{{"orth": "{word}"}}\n')
        with open(folder / "config.cfg", "a") as config:
            config.write("[initialize]\nvocab_data = null\n")
        options.append(["--initialize.vocab_data", folder / "words.jsonl"])
    assert 'initialize.vocab_data is "contents with digest' in refusal(jobs, folders, *options)
    shutil.copy(folders[0] / "words.jsonl", folders[1])
    ends = jobs.train_each(*((folder, *TRAIN, *own) for folder, own in zip(folders, options)))
    assert [status for status, _ in ends] == [0, 0], ends


def test_paths_may_differ_and_only_the_first_needs_an_output_folder(jobs, folders, trained):
    first, second = folders
    shutil.rmtree(first / "out")
    moved = (second / "train.spacy").rename(second / "moved.spacy")
    commands = (first, *TRAIN, *OUTPUT), (second, *TRAIN, "--paths.train", moved)
    for steps in 4, 8:
        ends = jobs.train_each(*((*each, "--resume", "--vars.steps", steps) for each in commands))
        assert [status for status, _ in ends] == [0, 0], ends
    assert "Resuming from step 5" in ends[0][1]
    found, expected = (saved_models(folder / "out") for folder in (first, trained))
    assert found["model-last/tagger/model"] == expected["model-last/tagger/model"]


def test_a_stray_rank_variable_does_not_cost_a_lone_run_its_output(jobs, tmp_path):
    write_project(tmp_path)
    jobs.train(tmp_path, *TRAIN, *OUTPUT, RANK="1")
    assert "model-last/tagger/model" in saved_models(tmp_path / "out")


@pytest.mark.parametrize("end", [[], make_docs(40, seed=5)], ids=["shorter", "other"])
def test_a_stream_stops_before_the_part_that_differs(jobs, folders, end):
    docs = make_docs(340, seed=0)
    for folder, own in zip(folders, [docs, docs[:300] + end]):
        write_docs(folder / "train.spacy", own)
        (folder / "code.py").write_text((folder / "code.py").read_text() + SPY)
    options = *OUTPUT, "--overwrite", "--training.max_epochs", -1, "--vars.steps", 60
    for status, log in jobs.train_each(*((folder, *TRAIN, *options) for folder in folders)):
        assert status == 1 and "training data differs: rank 1" in log and "Traceback" not in log
    logs = [folder / f"trained-{rank}.txt" for rank, folder in enumerate(folders)]
    trained_on = {text for log in logs for text in log.read_text().splitlines()}
    assert trained_on and trained_on <= {doc.text for doc in docs[:300]}
