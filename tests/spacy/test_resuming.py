"""A resumed run goes on exactly, or says why it can't. KILLS=50 makes it a long run."""

import os
import random
import shutil
import signal
import sys
import time
from collections import Counter

import numpy
import pytest
import spacy
from helpers import ROOT
from spacy.tokens import Span
from spacy.training import Example
from tiny_project import SPY, make_docs, write_docs, write_project
from training_jobs import contents, saved_models, warm_process

from torchinc._spacy.training import fingerprints, output
from torchinc.checkpoint._format import VERSION

pytestmark = pytest.mark.slow

TRAIN = "config.cfg", "--code", "code.py", "--output", "out"
KILLS = int(os.environ.get("KILLS", 3))
STREAM = "--training.max_epochs", -1
ONLY_FILES = [".torchinc.lock", "checkpoint.bin", "model-best", "model-last"]


@pytest.fixture(scope="module")
def jobs():
    with warm_process() as jobs:
        yield jobs


@pytest.fixture(scope="module")
def trained(jobs, tmp_path_factory):
    """Gives the project after a run with these options, which is made once."""
    folders = {}

    def trained(*options):
        if options not in folders:
            write_project(folder := tmp_path_factory.mktemp("trained"))
            jobs.train(folder, *TRAIN, *options)
            folders[options] = folder
        return folders[options]

    return trained


@pytest.fixture
def project(trained, tmp_path):
    """A run that has stopped after step 4 of 8."""
    return shutil.copytree(trained("--vars.steps", 4), tmp_path / "project")


def refusal(jobs, project, *options):
    before = contents(project / "out")
    log = jobs.train(project, *TRAIN, "--resume", *options, status=1)
    assert contents(project / "out") == before and "Traceback" not in log
    return log


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def learned(folder):
    return {k: v for k, v in saved_models(folder / "out").items() if not k.endswith("config.cfg")}


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_leaves_models_and_an_exact_resume(jobs, trained, tmp_path, seed):
    write_project(tmp_path)
    chance = random.Random(seed)
    step = 2 * (seed % 5)
    jobs.train(tmp_path, *TRAIN, status=-signal.SIGKILL, KILL=f"{step} {chance.random()}")
    for model in tmp_path / "out/model-best", tmp_path / "out/model-last":
        if step > 0 or model.exists():
            assert not model.is_symlink() and spacy.load(model)("abcs")[0].tag_
    jobs.train(tmp_path, *TRAIN, "--resume")
    assert saved_models(tmp_path / "out") == saved_models(trained() / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ONLY_FILES


def test_changes_that_take_effect_are_accepted(jobs, trained, project):
    (project / "moved").mkdir()
    write_docs(project / "moved/a.spacy", make_docs(26, seed=0)[:9])
    write_docs(project / "moved/b.spacy", make_docs(26, seed=0)[9:])
    (project / "train.spacy").unlink()
    edit(project / "config.cfg", "rate = 0.01", "# The same rate.\nrate = 1e-2")
    edit(project / "code.py", "import os,", "import sys, os,")
    options = "--paths.train", "moved", "--training.patience", 50, "--training.max_epochs", 9
    assert "Resuming from step 5" in jobs.train(project, *TRAIN, "--resume", *options)
    assert learned(project) == learned(trained())
    assert 'train = "moved"' in (project / "out/model-last/config.cfg").read_text()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("training.optimizer.learn_rate", 0.0, "learn_rate was 0.01, and is now 0.0"),
        ("vars.rate", 0.5, "vars.rate was 0.01, and is now 0.5"),
        ("system.seed", 1, "training.seed was 0"),
        ("training.frozen_components", '["tagger"]', "frozen_components was []"),
        ("training.max_epochs", -1, "training.max_epochs was 0, and is now -1"),
        ("training.max_steps", 3, "training.max_steps was 4, and is now 3"),
    ],
)
def test_other_changes_are_refused_by_name(jobs, project, key, value, message):
    assert message in refusal(jobs, project, f"--{key}", value)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.cfg", "window_size = 1", "window_size = 2", "tok2vec.model.window_size was 1"),
        ("config.cfg", "limit = 0", "limit = 20", "corpora.train.limit was 0, and is now 20"),
        ("code.py", "size: int = 4", "size: int = 5", "training.batcher.size was 4"),
        ("code.py", "return 1.0", "return 2.0", "grad_clip was 1.0, and is now 2.0"),
        ("code.py", "examples, size)", "examples, 5)", "batcher makes other batches"),
    ],
)
def test_changes_in_files_are_refused(jobs, project, name, old, new, message):
    edit(project / name, old, new)
    assert message in refusal(jobs, project)


def retagged(docs):
    docs[-1][0].tag_ = "<s>" if docs[-1][0].tag_ != "<s>" else "<ed>"
    return docs


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train", lambda docs: docs[:-1], "training data is shorter"),
        ("train", lambda docs: [*docs[:-2], docs[-1], docs[-2]], "training data differs"),
        ("train", retagged, "training data differs"),
        ("dev", retagged, "evaluation data differs"),
    ],
)
def test_other_data_is_refused(jobs, project, name, change, message):
    docs = make_docs(26, seed=0) if name == "train" else make_docs(4, seed=1)
    write_docs(project / f"{name}.spacy", change(docs))
    assert message in refusal(jobs, project)


def test_a_stream_may_change_only_where_it_is_unread(jobs, trained, tmp_path):
    project = shutil.copytree(trained(*STREAM, "--vars.steps", 2), tmp_path / "project")
    docs = make_docs(26, seed=0)
    write_docs(project / "train.spacy", [*docs[:10], docs[11], docs[10], *docs[12:]])
    assert "training data differs" in refusal(jobs, project, *STREAM)
    write_docs(project / "train.spacy", retagged(docs))
    assert "Resuming from step 3" in jobs.train(project, *TRAIN, "--resume", *STREAM)


def train_on_two_ranks(jobs, folder, epochs, steps=0):
    """How many texts have been trained on how many times, in this run and those before it."""
    options = "--training.max_epochs", epochs, "--vars.steps", steps, "--training.eval_frequency", 1
    (status, log), other = jobs.train_on_ranks(2, folder, *TRAIN, "--resume", *options)
    assert (status, other) == (0, (0, "")), log
    texts = (line for log in folder.glob("trained-*.txt") for line in log.read_text().splitlines())
    return Counter(Counter(texts).values())


def test_two_ranks_that_are_given_more_epochs_train_as_if_they_had_had_them(jobs, tmp_path):
    for name in "raised", "unbroken":
        (tmp_path / name).mkdir()
        write_project(tmp_path / name)
        edit(tmp_path / name / "code.py", "time, spacy", "time, spacy" + SPY)
    assert train_on_two_ranks(jobs, tmp_path / "raised", 1) == {1: 26}
    assert train_on_two_ranks(jobs, tmp_path / "raised", 3) == {3: 26}
    assert train_on_two_ranks(jobs, tmp_path / "unbroken", 3) == {3: 26}
    assert learned(tmp_path / "raised") == learned(tmp_path / "unbroken")


@pytest.mark.parametrize("stages", [[(3, 0)], [(4, 8), (5, 0)]])
def test_two_ranks_go_on_from_format_2_with_each_batch_once(jobs, tmp_path, stages):
    """That run had 3 epochs, whose batches it mixed, and stopped after step 6 of 11."""
    shutil.unpack_archive(ROOT / "tests/data/format-2.two-ranks.zip", tmp_path)
    for epochs, steps in stages:
        times = train_on_two_ranks(jobs, tmp_path, epochs, steps)
    assert times == {epochs: 26}


def test_vectors_may_move_but_not_change(jobs, tmp_path):
    def write_vectors(name, value):
        nlp = spacy.blank("xx")
        nlp.vocab.set_vector("abc", numpy.array([value, 1], "float32"))
        nlp.to_disk(tmp_path / name)

    write_project(tmp_path)
    for name, value in ("first", 1.0), ("moved", 1.0), ("other", 2.0):
        write_vectors(name, value)
    options = "--vars.steps", 1, "--paths.vectors"
    jobs.train(tmp_path, *TRAIN, *options, "first")
    assert "initialize.vectors was" in refusal(jobs, tmp_path, *options, "other")
    jobs.train(tmp_path, *TRAIN, "--resume", *options, "moved")


ENTITY_RECOGNIZER = """
[components.counter]
factory = "counter"

[components.ner]
factory = "ner"

[components.ner.model]
@architectures = "spacy.TransitionBasedParser.v2"
hidden_width = 4
use_upper = true
maxout_pieces = 1
extra_state_tokens = false
state_type = "ner"
tok2vec = {"@architectures": "spacy.Tok2VecListener.v1", "width": 4, "upstream": "*"}
"""

COUNTER = """
@spacy.Language.factory("counter")
class Counter:
    def __init__(self, nlp, name): self.seen = 0
    def __call__(self, doc): return doc
    def update(self, examples, **options): self.seen += len(examples)
    def to_bytes(self, exclude=()): return str(self.seen).encode()
    def from_bytes(self, data, exclude=()): self.seen = int(data)
    def to_disk(self, path, exclude=()): path.write_bytes(self.to_bytes())
"""


def test_late_labels_and_a_custom_components_state_are_kept(jobs, tmp_path):
    write_project(tmp_path)
    edit(tmp_path / "config.cfg", '"lemmatizer"]', '"lemmatizer", "counter", "ner"]')
    edit(tmp_path / "config.cfg", "[system]", ENTITY_RECOGNIZER + "[system]")
    edit(tmp_path / "code.py", "size: int = 4", "size: int = 40")
    edit(tmp_path / "code.py", "time, spacy", "time, spacy" + COUNTER)
    docs = make_docs(120, seed=0)
    for at, doc in enumerate(docs):  # A stream's labels are taken from its first 100 examples.
        doc.ents = [Span(doc, 0, 1, "EARLY" if at < 100 else "LATE")]
    write_docs(tmp_path / "train.spacy", docs)
    options = *TRAIN, *STREAM, "--vars.steps", 4
    jobs.train(tmp_path, *options, "--output", "unbroken")
    jobs.train(tmp_path, *options, status=-signal.SIGKILL, KILL="3 0")
    assert "Resuming from step 3" in jobs.train(tmp_path, *options, "--resume")
    files = saved_models(tmp_path / "out")
    assert files == saved_models(tmp_path / "unbroken")
    assert b"LATE" in files["model-last/ner/moves"] and files["model-last/counter"] == b"200"


def test_a_second_job_is_refused_until_the_first_is_killed(jobs, trained, project):
    first, deadline = jobs.start(project, *TRAIN, "--resume", PAUSE="7"), time.monotonic() + 120
    while "Paused" not in jobs.output(first):
        assert time.monotonic() < deadline, jobs.output(first)
        time.sleep(0.01)
    assert "another job is training there" in refusal(jobs, project)
    assert "another job is training there" in jobs.train(project, *TRAIN, status=1)
    os.kill(first, signal.SIGKILL)
    jobs.finish(first)
    jobs.train(project, *TRAIN, "--resume")
    assert learned(project) == learned(trained())


def test_drafts_are_removed_and_other_files_kept(jobs, project):
    draft, out = ".torchinc-0123456789abcdef.tmp", project / "out"
    (out / draft).mkdir()
    for folder in draft, "model-last", "model-last/tagger", "model-best/vocab":
        (out / folder / draft).write_bytes(b"half")
    (out / "model-last/README.md").write_text("Mine.")
    jobs.train(project, *TRAIN, "--resume", "--vars.steps", 4)
    assert not list(out.rglob("*.tmp")) and (out / "model-last/README.md").read_text() == "Mine."


def test_a_run_is_replaced_only_on_request(jobs, project):
    before = contents(project / "out")
    message = jobs.train(project, *TRAIN, status=1)
    assert "--resume" in message and "--overwrite" in message
    assert "not allowed with" in jobs.train(project, *TRAIN, "--resume", "--overwrite", status=2)
    assert contents(project / "out") == before
    (project / "out/checkpoint.bin").unlink()
    assert "has trained models" in jobs.train(project, *TRAIN, status=1)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_overwriting_deletes_the_old_pipelines_files_and_no_others(jobs, project, has_checkpoint):
    out = project / "out"
    if not has_checkpoint:  # As after `spacy train`.
        (out / "checkpoint.bin").unlink()
    for model in "model-last", "model-best":
        (out / model / "tagger/notes.txt").write_text(model)
    edit(project / "config.cfg", ', "tagger", "lemmatizer"]', "]")
    jobs.train(project, *TRAIN, "--overwrite", "--vars.steps", 1)
    for model in "model-last", "model-best":
        assert contents(out / model / "tagger") == {"notes.txt": model.encode()}
        assert not (out / model / "lemmatizer").exists()
        assert spacy.load(out / model).pipe_names == ["tok2vec"]


def test_ctrl_c_says_how_to_go_on(jobs, trained, project):
    job, deadline = jobs.start(project, *TRAIN, "--overwrite", PAUSE="3"), time.monotonic() + 120
    while "Paused" not in jobs.output(job):
        assert time.monotonic() < deadline, jobs.output(job)
        time.sleep(0.01)
    os.kill(job, signal.SIGINT)
    status, log = jobs.finish(job)
    assert status == 130 and "--resume in place of --overwrite" in log.splitlines()[-1]
    assert "Resuming from step 3" in jobs.train(project, *TRAIN, "--resume")
    assert saved_models(project / "out") == saved_models(trained() / "out")


FULL_DISK = """
import resource
if limit := int(os.environ.get("LIMIT", 0)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
"""


@pytest.mark.parametrize(
    ("ranks", "options", "limit", "path"),
    [
        (1, ["--overwrite"], 5000, "checkpoint.bin"),
        (1, ["--resume", "--vars.steps", 4], 20000, "model-last"),  # The final save.
        (2, ["--resume"], 20000, "model-last"),
    ],
)
def test_a_failed_write_is_one_line_and_loses_nothing(jobs, tmp_path, ranks, options, limit, path):
    write_project(tmp_path)
    edit(tmp_path / "code.py", "time, spacy", "time, spacy" + FULL_DISK)
    jobs.train_on_ranks(ranks, tmp_path, *TRAIN, "--vars.steps", 4)
    before = contents(tmp_path / "out")
    for status, log in jobs.train_on_ranks(ranks, tmp_path, *TRAIN, *options, LIMIT=str(limit)):
        assert status == 1 and "Traceback" not in log and "Aborting" not in log
        assert log.splitlines()[-1].endswith(f"error: Cannot write out/{path}: File too large")
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_run_of_each_format_resumes(jobs, tmp_path, version):
    """Each archive has the project of its time, after `--vars.steps 4`. Keep them."""
    shutil.unpack_archive(ROOT / f"tests/data/format-{version}.run.zip", tmp_path)
    checkpoint = tmp_path / "out/checkpoint.bin"
    assert checkpoint.read_bytes().startswith(b"torchinc checkpoint %d\n" % version)
    (tmp_path / "out/.torchinc.lock").touch()
    assert "learn_rate was 0.01" in refusal(jobs, tmp_path, "--vars.rate", 0.1)
    write_docs(tmp_path / "fewer.spacy", make_docs(26, seed=0)[:-1])
    assert "training data" in refusal(jobs, tmp_path, "--paths.train", "fewer.spacy")
    log = jobs.train(tmp_path, *TRAIN, "--resume")
    assert "Resuming from step 5" in log and spacy.load(tmp_path / "out/model-last")("abcs")[0].tag_


@pytest.mark.parametrize("can_exchange", [True, False])
def test_models_are_whole_after_each_system_call(tmp_path, monkeypatch, can_exchange):
    def writer(text):
        def write(folder):
            (folder / "part").mkdir(parents=True)
            for name in "meta", "part/model":
                (folder / name).write_text(text)

        return write

    def look(frame, event, function):
        if event == "c_return" and function.__module__ in ("posix", "nt", "io", "_io"):
            folder = out
            if not can_exchange:  # Then the next job has to put a model back.
                output.recover(folder := shutil.copytree(out, tmp_path / str(len(states))))
            states.append([contents(folder / name) for name in (output.LAST, output.BEST)])

    if not can_exchange:
        monkeypatch.setattr("torchinc._storage.folders._exchange", lambda *folders: False)
    out, states = tmp_path / "out", []
    out.mkdir()
    output.save_models(out, writer("old"), True, inventory := output.Inventory())
    sys.setprofile(look)
    try:
        output.save_models(out, writer("new"), True, inventory)
    finally:
        sys.setprofile(None)
    old, new = ({"meta": text, "part/model": text} for text in (b"old", b"new"))
    assert all(state in ([old, old], [new, old], [new, new]) for state in states)
    assert [new, old] in states and states[-1] == [new, new]
    assert sorted(os.listdir(out)) == [output.BEST, output.LAST]


@pytest.mark.parametrize(
    "change",
    [
        lambda doc: doc.cats.update(good=1.0),
        lambda doc: doc.spans.update(sc=[doc[:2]]),
        lambda doc: doc.set_ents([Span(doc, 0, 1, "NAME")]),
        lambda doc: doc[1].set_morph("Number=Plur"),
        lambda doc: setattr(doc[1], "is_sent_start", True),
        lambda doc: doc.user_data.update({("._.", "mine", None, None): {"a", object()}}),
    ],
)
def test_each_kind_of_annotation_is_in_the_fingerprint(change):
    def fingerprint(change):
        (doc,) = make_docs(1, seed=0)
        example = Example(doc.copy(), doc)
        change(doc)
        return fingerprints.of_examples([example])

    assert fingerprint(change) == fingerprint(change) != fingerprint(lambda doc: None)
