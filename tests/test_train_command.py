"""`torchinc train` on a small tagger and parser, with model-labelled data."""

import json
import random
import shutil

import pytest
from helpers import ROOT, run, run_code
from ranks import finish, ranks

from torchinc._spacy_training.batches import balanced

MAKE_PROJECT = """
import spacy
from pydoc_data.topics import topics
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin

texts = (" ".join(p.split()) for text in topics.values() for p in text.split("\\n\\n"))
texts = [text for text in texts if 60 < len(text) < 200 and text[0].isalpha()]
docs = list(spacy.load({pipeline!r}, enable=["tok2vec", "tagger", "parser"]).pipe(texts[:100]))
DocBin(docs=docs[:70]).to_disk("train.spacy")
DocBin(docs=docs[70:]).to_disk("dev.spacy")
config = init_config(lang="en", pipeline=["tagger", "parser"], optimize="efficiency")
config["paths"].update(train="train.spacy", dev="dev.spacy")
config["components"]["parser"]["min_action_freq"] = 1
config["components"]["parser"]["model"]["hidden_width"] = 16
config["components"]["tok2vec"]["model"]["encode"].update(width=32, depth=1)
training = config["training"]
training.update(max_steps=26, eval_frequency=8, accumulate_gradient=2)
training["before_update"] = {{"@callbacks": "crash"}}
rate = {{"@schedules": "decaying.v1", "base_rate": 0.01, "decay": 0.1}}
training["optimizer"].update(use_averages=True, learn_rate=rate)
config.to_disk("config.cfg")
"""

CALLBACK = """
import os, signal, spacy

@spacy.registry.callbacks("crash")
def make():
    def crash(nlp, info):
        if os.environ.get("CRASH") == f"{os.environ['RANK']} {info['step']}":
            os.kill(os.getpid(), signal.SIGKILL)
    return crash
"""

TRAIN = "-m", "torchinc", "train", "config.cfg", "--code", "callback.py"


@pytest.fixture(scope="module")
def project(tmp_path_factory, small_pipeline):
    folder = tmp_path_factory.mktemp("project")
    run_code(MAKE_PROJECT.format(pipeline=small_pipeline), cwd=folder, hook="1")
    (folder / "callback.py").write_text(CALLBACK)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


def train(count, output, *options):
    with ranks(count, *TRAIN, "-o", output, *options) as processes:
        return list(map(finish, processes))


@pytest.fixture(scope="module")
def unbroken(project):
    """The logs of a run in one process and of one under torchrun, in the folders 1 and 2."""
    with ranks(1, ROOT / "tests/ranks.py", "--nproc-per-node=2", *TRAIN, "-o", "2") as (both,):
        return {2: finish(both), 1: train(1, "1")[0]}


def saved(folder):
    files = {path.relative_to(folder): path for path in folder.glob("model-*/**/*")}
    contents = {name: path.read_bytes() for name, path in files.items() if path.is_file()}
    for name in contents:
        if name.name == "meta.json":
            contents[name] = json.loads(contents[name])["performance"]
            contents[name].pop("speed", None)
    assert any(name.parts == ("model-best", "parser", "model") for name in contents)
    return contents


def table(log):
    rows = map(str.split, log.splitlines())
    return [row for row in rows if len(row) > 2 and row[0].isdigit()]


@pytest.mark.parametrize("count", [1, 2])
def test_a_killed_run_resumes_bit_for_bit(project, unbroken, count):
    output = project / f"killed-{count}"
    with ranks(count, *TRAIN, "-o", output, "--resume", CRASH=f"{count - 1} 19") as processes:
        errors = [finish(process, succeeds=False) for process in processes]
    assert count == 1 or "Rank 0 lost contact" in errors[0]
    log, *others = train(count, output, "--resume")
    assert "Resuming from step 17" in log and not any(others)
    assert table(log) == table(unbroken[count])[3:]
    assert saved(output) == saved(project / str(count))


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


def test_a_refused_resume_changes_nothing(project, unbroken):
    def refusal(*options):
        before = {path: path.read_bytes() for path in output.rglob("*") if path.is_file()}
        message = run(*TRAIN, "-o", output, "--resume", *options, status=1)
        assert {path: path.read_bytes() for path in output.rglob("*") if path.is_file()} == before
        return message

    output = shutil.copytree(project / "2", project / "refused")
    assert "had ranks = 2, and now has 1" in refusal()
    assert "dimension" in refusal("--components.parser.model.hidden_width", 8)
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
