"""A pipeline in real servers and workers, on loopback, against stock thinc in this process."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
import service
from helpers import run
from web_servers import ask, serving

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
GUNICORN = f"{BIN}/gunicorn service --workers 2 --timeout 300 --bind fd://{{fd}}"
UWSGI = (
    f"{BIN}/pyuwsgi --module service --master --processes 2 --die-on-term --need-app "
    "--http-socket fd://{fd}"
)
# The command, and whether the master loads the pipeline and warms it up.
SERVERS = {
    "gunicorn": (GUNICORN, False),
    "gunicorn-threaded": (f"{GUNICORN} --threads 2", False),
    "gunicorn-preloaded": (f"{GUNICORN} --preload", True),
    "gunicorn-preloaded-threaded": (f"{GUNICORN} --preload --threads 2", True),
    "uwsgi": (UWSGI, True),
    "uwsgi-threaded": (f"{UWSGI} --threads 2", True),
    "uwsgi-lazy": (f"{UWSGI} --lazy-apps", False),
}


@pytest.fixture(autouse=True)
def no_count_is_set(monkeypatch):
    for variable in "OMP_NUM_THREADS", "MKL_NUM_THREADS":
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(scope="module")
def check():
    on_thinc = list(map(service.annotate, service.TEXTS))
    assert {answer["library"] for answer in on_thinc} == {"thinc"}

    def check(answers, threads):
        assert [answer["tokens"] for answer in answers] == [each["tokens"] for each in on_thinc]
        assert {(each["library"], each["threads"]) for each in answers} == {("torchinc", threads)}

    return check


def check_both_workers(server, check, threads):
    command, is_preloaded = SERVERS[server]
    workers, deadline = set(), time.monotonic() + 240
    with (
        serving(command, HERE, TORCHINC="1") as port,
        ThreadPoolExecutor(len(service.TEXTS)) as clients,
    ):
        while len(workers) < 2:
            assert time.monotonic() < deadline, "Only one worker ever answered."
            answers = list(clients.map(lambda text: ask(port, text), service.TEXTS))
            check(answers, threads)
            assert {answer["is_preloaded"] for answer in answers} == {is_preloaded}
            workers |= {answer["pid"] for answer in answers}


@pytest.mark.parametrize("server", SERVERS)
def test_server_workers_have_one_thread(server, check):
    check_both_workers(server, check, threads=1)


@pytest.mark.skipif(joblib.cpu_count(only_physical_cores=True) < 2, reason="Needs two cores.")
@pytest.mark.parametrize("server", ["gunicorn-preloaded", "uwsgi", "uwsgi-lazy"])
def test_server_workers_have_the_threads_that_were_chosen(server, check, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    check_both_workers(server, check, threads=2)


@pytest.mark.parametrize(
    "pool",
    ["joblib loky", "joblib multiprocessing", "data_loader fork", "data_loader spawn", "dask"],
)
def test_pool_workers(pool, check, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")  # joblib divides the CPUs among its workers.
    check(json.loads(run(HERE / "pools.py", *pool.split(), hook="1", timeout=600)), threads=1)


def test_pyinstaller_bundle(check, tmp_path, monkeypatch):
    for_spacy = ["--collect-all", "en_core_web_sm", "--collect-all", "spacy_legacy"]
    run("-m", "PyInstaller", *for_spacy, HERE / "bundled.py", cwd=tmp_path, timeout=3000)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    program = tmp_path / "dist/bundled/bundled"
    for arguments, hook in (["--install"], None), ([], "1"):
        from_worker, from_parent = json.loads(run(*arguments, python=program, hook=hook))
        check(from_worker, threads=1)
        check(from_parent, threads=service.torch.get_num_threads())
