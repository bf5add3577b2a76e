"""`torchinc train` under torchrun on two hosts, with no setting that the manual doesn't give."""

import re
import shutil

import pytest
import spacy
from helpers import ROOT, SUPPORT
from network import wait_until
from ranks import finish, ranks
from small_projects import MAKE_CNN_PROJECT, MAKE_TRANSFORMER_PROJECT, learned
from spacy.tokens import DocBin
from training_jobs import warm_process

from torchinc import __version__

CALLBACK = """
import os, time, spacy

@spacy.registry.callbacks("pause")
def make():
    def pause(nlp, info):
        open("stepped", "w").close()
        if os.environ.get("TORCHELASTIC_RESTART_COUNT") != "0":
            return
        if os.environ.get("CRASH") == str(info["step"]):
            os._exit(1)
        if os.environ.get("PAUSE") == str(info["step"]):
            open("paused", "w").close()
            while os.path.exists("paused"):
                time.sleep(0.05)
    return pause
"""
TRAIN = (
    *("-m", "torchinc", "train", "config.cfg", "--code", "callback.py"),
    *("--training.max_steps=9", "--training.eval_frequency=3"),
    '--training.before_update={"@callbacks": "pause"}',
)
OUTPUT = "--output", "out"
TIMEOUT = 30
TIME_TO_EXIT = 20  # To save the model, and for torchrun to notice. Too short for another timeout.


@pytest.fixture(scope="module")
def projects(tmp_path_factory, small_pipeline):
    """Each has in `out` what two ranks on one host have trained."""
    scripts = {
        "cnn": MAKE_CNN_PROJECT.format(pipeline=small_pipeline),
        "transformer": MAKE_TRANSFORMER_PROJECT.format(plugin="hf"),
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in scripts}
    with warm_process() as jobs, pytest.MonkeyPatch.context() as patch:
        for name, folder in folders.items():
            jobs.run_code(folder, scripts[name])
            (folder / "callback.py").write_text(CALLBACK)
            patch.chdir(folder)
            with ranks(1, SUPPORT / "ranks.py", "--nproc-per-node=2", *TRAIN, *OUTPUT) as (both,):
                finish(both)
    return folders


def install(project, hosts):
    inputs_only = shutil.ignore_patterns("out", "stepped")
    for host in hosts:
        shutil.copytree(project, host.folder, ignore=inputs_only, dirs_exist_ok=True)


def train(host, *arguments, **options):
    """It names its files by paths that the other host doesn't have."""
    if (host.folder / "bert").exists():
        own = [f"--components.transformer.model.name={host.home}/bert"]
    else:
        own = [f"--paths.train={host.home}/train.spacy"]
    output = OUTPUT if host.name == "alpha" else ()
    return host.torchrun(*TRAIN, *own, *output, *arguments, **options)


def finish_all(jobs, **expected):
    return [job.finish(**expected) for job in list(jobs)]


def weights(folder):
    return {name: data for name, data in learned(folder).items() if not name.endswith("config.cfg")}


def error_of(log):
    """Our message. The only traceback may be torchrun's own, which comes after it."""
    before, found, after = log.partition("torchinc train: error: ")
    assert found and "Traceback" not in before, log[-3000:]
    return after


@pytest.mark.parametrize("pipeline", ["cnn", "transformer"])
def test_two_hosts_train_as_two_ranks_on_one(hosts, projects, pipeline):
    install(projects[pipeline], hosts)
    finish_all(map(train, hosts))
    assert weights(hosts[0].folder) == weights(projects[pipeline])


@pytest.mark.parametrize(
    "pipeline,fault",
    [
        ("cnn", "kill alpha"),
        ("cnn", "kill beta"),
        ("cnn", "disconnect beta"),
        ("transformer", "kill beta"),
        ("transformer", "disconnect beta"),
    ],
)
def test_a_broken_run_ends_and_resumes(hosts, projects, pipeline, fault):
    install(projects[pipeline], hosts)
    is_killed, victim = fault.startswith("kill"), hosts[fault.endswith("beta")]
    # A kill has to be noticed without the timeout, which is then half an hour.
    timeout = [] if is_killed else [f"--timeout={TIMEOUT}"]
    jobs = {host: train(host, *timeout, PAUSE=5) for host in hosts}
    pauses = [host.folder / "paused" for host in hosts]
    wait_until(lambda: all(each.exists() for each in pauses), *jobs.values())
    if is_killed:
        victim.kill()
        jobs.pop(victim).finish(succeeds=False)
    else:
        victim.disconnect()
    for each in pauses:
        each.unlink()
    limit = TIME_TO_EXIT + (0 if is_killed else TIMEOUT)
    for host, job in jobs.items():
        message = error_of(job.finish(succeeds=False, within=limit))
        assert message.startswith(f"Rank {hosts.index(host)} lost contact with another")
        assert ("run the same command with --resume" in message) == (host.name == "alpha")
    for model in "model-best", "model-last":
        assert spacy.load(hosts[0].folder / "out" / model)("a short one")[0].tag_

    victim.boot() if is_killed else victim.reconnect()
    log, _ = finish_all(train(host, "--resume") for host in hosts)
    assert "Resuming from step 4" in log
    assert weights(hosts[0].folder) == weights(projects[pipeline])


def test_torchrun_restarts_a_run_at_its_first_try(hosts, projects):
    install(projects["cnn"], hosts)
    options = ["--max-restarts=1"]
    jobs = [train(hosts[0], "--resume", options=options)]
    jobs.append(train(hosts[1], "--resume", options=options, CRASH=5))
    assert "Resuming from step 4" in finish_all(jobs)[0]
    assert weights(hosts[0].folder) == weights(projects["cnn"])


def test_a_host_that_never_trains_is_missed(hosts, projects):
    install(projects["cnn"], hosts)
    first, second = train(hosts[0], "--timeout=5"), train(hosts[1], "--code=absent.py")
    assert "absent.py" in second.finish(succeeds=False)
    assert error_of(first.finish(succeeds=False)).startswith("Not all ranks could be reached")


def refusals(hosts, **environment_of_beta):
    alpha, beta = hosts
    logs = finish_all([train(alpha), train(beta, **environment_of_beta)], succeeds=False)
    assert not any((host.folder / "stepped").exists() for host in hosts)
    assert not (alpha.folder / "out/checkpoint.bin").exists()
    return list(map(error_of, logs))


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_another_config_is_refused(hosts, projects):
    install(projects["cnn"], hosts)
    replace(hosts[1].folder / "config.cfg", "dropout = 0.1", "dropout = 0.2")
    for message in refusals(hosts):
        assert "training.dropout is 0.1 for rank 0 on alpha, and 0.2 for rank 1 on beta" in message


def test_other_data_is_refused(hosts, projects):
    install(projects["cnn"], hosts)
    path = hosts[1].folder / "train.spacy"
    docs = list(DocBin().from_disk(path).get_docs(spacy.blank("en").vocab))
    docs[-1][0].tag_ = "NN" if docs[-1][0].tag_ != "NN" else "DT"
    DocBin(docs=docs).to_disk(path)
    for message in refusals(hosts):
        assert "training data differs: rank 1 on beta has read other examples" in message


def test_another_tokenizer_is_refused(hosts, projects):
    install(projects["transformer"], hosts)
    replace(hosts[1].folder / "bert/tokenizer.json", '"##z"', '"##zz"')
    for message in refusals(hosts):
        assert re.search('transformer.model.name is "contents .* on alpha, .* on beta', message)


def test_another_version_is_refused(hosts, projects):
    install(projects["cnn"], hosts)
    package = shutil.copytree(ROOT / "torchinc", hosts[1].folder / "other/torchinc")
    replace(package / "about.py", f'"{__version__}"', '"10.0.0.99"')
    for message in refusals(hosts, PYTHONPATH=hosts[1].home / "other"):
        assert f"rank 0 on alpha has {__version__}, and rank 1 on beta has 10.0.0.99" in message


def test_the_example_of_a_loop_goes_on_from_the_first_hosts_checkpoint(hosts):
    script = ROOT / "examples/distributed_training.py"
    for epochs in 10, 20:
        log, _ = finish_all(host.torchrun(script, "checkpoint") for host in hosts)
        assert float(re.search(f"after {epochs} epochs: (.*)", log)[1]) > 0.95
    assert not (hosts[1].folder / "checkpoint").exists()
